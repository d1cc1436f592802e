import genai_prices
import pytest

import ptc_notebook as ptc
from ptc_notebook.models.prices import estimate
from ptc_notebook.record.usage import Tokens
from tests.support.server import Raw, message
from tests.support.shop import stock


def listed(name, provider, tier=None):
    usage, context = genai_prices.Usage(input_tokens=100, output_tokens=20), tier and {"service_tier": tier}
    return float(
        genai_prices.calc_price(usage, name, provider_id=provider, price_context=context).total_price
    )


def cost(server, name, reply="Hi.", **options):
    server.will(reply)
    return ptc.run("Hi.", tools=[stock], model=server.model(name), **options).usage.cost


@pytest.mark.parametrize(
    ("name", "maker"),
    [
        ("claude-sonnet-4-6", "anthropic"),
        ("anthropic/claude-sonnet-4-6", "anthropic"),
        ("gemini-2.5-pro", "google"),
    ],
)
def test_another_makers_model_has_its_makers_price(server, name, maker):
    assert cost(server, name) == listed(name.split("/")[-1], maker) > 0


@pytest.mark.parametrize("name", ["mistral:7b", "deepseek-r1:8b", "gemma3", "llama3.1"])
def test_open_weights_on_an_unknown_server_have_no_price(server, name):
    assert cost(server, name) is None


def test_a_known_server_has_its_own_prices():
    tokens = Tokens(input_tokens=100, output_tokens=20)
    assert estimate("deepseek-chat", tokens, None, address="https://api.deepseek.com") > 0


@pytest.mark.parametrize("tier", ["priority", "flex"])
def test_the_tier_that_served_the_request_sets_the_price(server, tier):
    def served_on(tier):
        usage = {"input_tokens": 100, "output_tokens": 20}
        return Raw({"output": [message("Hi.")], "usage": usage, "service_tier": tier})

    asking = {"settings": {"service_tier": tier}}
    assert (
        cost(server, "gpt-5", served_on(tier)) == listed("gpt-5", "openai", tier) != listed("gpt-5", "openai")
    )
    assert cost(server, "gpt-5", **asking) == listed("gpt-5", "openai", tier)
    assert cost(server, "gpt-5", served_on("default"), **asking) == listed("gpt-5", "openai")


@pytest.mark.parametrize("prices", [None, {"input": 1, "output": 2}])
def test_each_web_search_is_priced_and_an_opened_page_is_not(server, prices):
    actions = [{"type": "search"}, {"type": "search"}, {"type": "open_page"}]
    searches = [{"type": "web_search_call", "status": "completed", "action": action} for action in actions]
    server.will([*searches, message("Hi.")], "Hi.")
    model = server.model("gpt-5", prices=prices)
    with_searches, without = (ptc.run("Hi.", tools=[stock], model=model).usage.cost for _ in range(2))
    two = genai_prices.calc_price(genai_prices.Usage(web_searches=2), "gpt-5", provider_id="openai")
    assert with_searches - without == pytest.approx(float(two.total_price)) != 0
