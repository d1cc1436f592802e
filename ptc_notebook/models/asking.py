"""Ask a model for a reply, with all that models share.

That is the time limit, the retries, the wording of a failure, the removal of thinking from a reply's text,
and the estimate of cost. A model itself makes one attempt, and raises if it fails.
"""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import Callable

from ptc_notebook.models.base import Model, Request, Response, model_failure
from ptc_notebook.models.failures import RequestFailure, server_of
from ptc_notebook.models.prices import estimate
from ptc_notebook.models.silence import OnSilence, SilenceWatch, log_silence
from ptc_notebook.models.thinking import is_foreign_thinking, with_thinking_apart
from ptc_notebook.record import secrets
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.items import assistant_message
from ptc_notebook.record.setup import Item
from ptc_notebook.record.text import valid_json
from ptc_notebook.record.usage import Tokens

_LONGEST_SILENCE_RETRIED = 55
_ONLY_THINKING = model_failure(
    "The model's reply is empty but for its thinking. Resume the run to ask again, or allow it more tokens."
)


async def ask(
    model: Model,
    request: Request,
    on_retry: Callable[[float, Failure], None] = lambda wait, failure: None,
    on_silence: OnSilence = log_silence,
) -> Response:
    """Return the model's response, which holds its failure if it has one.

    `on_retry` is called before each repeat, with the seconds to wait and what went wrong.
    """
    # A timeout in the run's settings goes to the client, and stands in place of the model's.
    timeout = None if "timeout" in request.settings else model.timeout
    _register_credentials(model, request)
    retries, has_hung = 0, False
    while True:
        watch = SilenceWatch(server_of(model), timeout, on_silence)
        try:
            response = await _attempt(model, request, watch)
            break
        except Exception as error:
            failed = RequestFailure(error, model, timeout=timeout, midway=request.drafts.started)
            wait = failed.wait_before_retry(retries)
            # A hung server gets one more chance after a short wait, and none after a long one.
            waited_enough = watch.seconds > _LONGEST_SILENCE_RETRIED or (has_hung and failed.timed_out)
            has_hung |= failed.timed_out
            if wait is None or waited_enough or not request.may_retry or retries >= model.max_retries:
                response = Response(error=failed.failure, cause=failed.cause)
                break
        on_retry(wait, failed.failure)
        await asyncio.sleep(wait)
        retries += 1
    response.retries = retries
    if response.error and not response.items and request.drafts.written:
        response.items = valid_json([assistant_message(request.drafts.written)])
    if not model.info.scripted:  # A script is played exactly as it was written.
        response.items = with_thinking_apart(response.items, fenced=request.drafts.fenced)
        if response.error is None and response.items and all(map(is_foreign_thinking, response.items)):
            response.error = _ONLY_THINKING
        _add_cost(response, model, request)
    return response


def _register_credentials(model: Model, request: Request) -> None:
    """Register what a server may echo in an error. Do it for each request, so also on an executor."""
    secrets.register(*model._keys())
    secrets.register_url(model.address or "")
    secrets.register_headers(request.settings.get("extra_headers"))
    secrets.without_secrets([request.settings.get("extra_query"), request.settings.get("extra_body")])


async def _attempt(model: Model, request: Request, watch: SilenceWatch) -> Response:
    async with watch.running():
        request.drafts.on_progress = watch.heard
        try:
            reply = await model.respond(request)
        finally:
            request.drafts.on_progress = None
    if not isinstance(reply, Response | str):
        raise TypeError(f"it must return a ptc.Model.Response or a string, not {reply!r:.80}")
    # A copy, since a model may return one object again and again.
    response = Response(reply) if isinstance(reply, str) else dataclasses.replace(reply)
    response.items = [dict(item) for item in valid_json(response.items)]
    if response.tokens is None and (response.items or response.error is None):
        response.tokens = Tokens()
    return response


def _add_cost(response: Response, model: Model, request: Request) -> None:
    tokens = response.tokens
    if tokens is None or (tokens.cost is not None and model.prices is None):
        return
    tier = response.service_tier or request.settings.get("service_tier")
    searches = sum(map(_is_paid_search, response.items))
    cost = estimate(
        model.info.name, tokens, model.prices, address=model.address, service_tier=tier, web_searches=searches
    )
    response.tokens = dataclasses.replace(tokens, cost=cost)


def _is_paid_search(item: Item) -> bool:
    """Say whether `item` is a web search. Opening a page, or finding text in it, is not charged."""
    action = (
        (item.get("action") or {}).get("type", "search") if item.get("type") == "web_search_call" else None
    )
    return action == "search"
