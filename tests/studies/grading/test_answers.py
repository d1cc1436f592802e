"""What an answer states. The pairs are model-labelled."""

import datetime
import json
import re

import pytest

import ptc_notebook as ptc
from ptc_notebook.studies.grading.expectations import from_saved, saved_form
from ptc_notebook.studies.grading.graders import grade_answer
from ptc_notebook.studies.grading.rivals import Rivals

N = ptc.Number
MARCH_15 = datetime.date(2024, 3, 15)
# Each row has an expectation, a right answer and a wrong one that looks like it.
PAIRS = [
    ("in stock", "It is in stock.", "It is not in stock."),
    ("in stock", "No, it is in stock.", "It isn’t in stock."),
    ("in stock", "The lamp is not in stock, but the dock is in stock.", "It is **not** in stock."),
    ("in stock", "It is not only in stock but cheap.", "It is no longer in stock."),
    ("in stock", "It is likely to be in stock.", "It is unlikely to be in stock."),
    ("in stock", "The dock is in-stock.", "It doesn't appear to be in stock."),
    (
        "in stock",
        "You will not have to wait as it is in stock.",
        "We don't currently have the dock in stock.",
    ),
    ("in stock", "No problem it is in stock", "None of them are in stock."),
    ("in stock", "Docks with no damage are in stock.", "There are no docks in stock."),
    ("in stock", "There are 10 in stock.", "There are 0 in stock."),
    ("in stock", "I checked whether it is in stock, and it is.", "I can't tell whether it is in stock."),
    ("in stock", "I can confirm that it is in stock.", "I couldn't confirm that it is in stock."),
    ("in stock", "Is it in stock? Yes.", "Is it in stock? No."),
    ("in stock", "In stock: no fewer than 22.", '{"in stock": false}'),
    ("in stock", "Did you know that it is in stock?", "Shall I check if it is in stock?"),
    ("in stock", "I don't know the price but it is in stock.", "It is neither in stock nor on order."),
    ("out of stock", "It's out-of-stock.", "No items are out of stock."),
    ("available", "With no delay, it is available.", "It is not readily available."),
    ("shipped", "Not surprisingly shipped on time.", "It has yet to be shipped."),
    ("cancelled", "Cancelled: no refund is due.", "It wasn't successfully cancelled."),
    ("dock", "We don't have the dock.", "The lamp rather than the dock."),
    ("dock", "The item with no stock is dock.", "Neither the dock nor the hub."),
    ("cable", "Lamp: yes, cable: no.", "The hub instead of the cable."),
    ("A", "Option A fits.", "A lamp is a light, so B."),
    ("A", "Answer: a", "It is a lamp."),
    ("in stock", "Version 1.0 is in stock.", "Docks: 0 units in stock."),
    ("closed", "I'm not sure why it was closed.", "I'm not sure it was closed."),
    ("US", "In the US.", "Contact us."),
    ("no", "Nope.", "I cannot say yes or no."),
    ("yes", "I would say yes.", 'Reply "yes" to confirm.'),
    ("15", "By then 15 may be left.", "It ships on March 15."),
    ("3-5 days", "Allow 3 to 5 days.", "Allow 3 to 15 days."),
    ("09:30", "At 9:30am.", "At 9:30 PM."),
    ("17:30", "At 5:30 p.m.", "At 5:30 AM."),
    (N(18), "20 less 2. The answer is 18.", "18 less 2. The answer is 16."),
    (N(18), "Answer: 20 - 2 = 18", "Answer: 18 - 2 = 16"),
    (N(18), "Answer: approx. 18", "18 less 2.\n### Answer\n16"),
    ("dock", "The dock is short, so the answer is 22.", "The dock is fine. Answer: lamp"),
    ("yes", "**Yes.** No further action is needed.", "It is a yes-no question."),
    ("yes", "Yes, no problem.", "Say yes / no."),
    ("out of stock", "Dock: 0 units - out of stock", "There are 0 units out of stock."),
    ("passed", "0 failed 12 passed", "0 tests passed"),
    ("passed", "Summary: no failures all passed", "Summary: no tests passed"),
    ("portable", "We don't have the portable charger.", "We don't have any portable ones."),
    ("Mohammed", "I can't confirm whether Mohammed is in, but it is his.", "It is not Mohammed."),
    (["22", "5"], "Of 22 docks 17 are held, so the answer is 5.", "Of 23 docks, the answer is 5."),
    (["dock", "22"], "The dock has 22 units. The answer is 1 SKU.", "The dock has 2."),
    ("30 days", "You have a 30-day window.", "You have a 130-day window."),
    ("March 15", "It ships on March 15th.", "It ships on March 16th."),
    ("3 March", "It ships on Mar. 3.", "It ships on March 30."),
    ("A", "A seems right, as B is slow.", "A seller would pick B."),
    ("A", "The answer is (a).", "The answer is a lamp."),
    ("ON", "The switch is on.", "It is on the shelf, and off."),
    ("dock", "Why not the dock? It is cheap.", "Surely not the dock."),
    ("out of stock", "The item that has zero units is out of stock.", "It has zero items out of stock."),
    ("no", "No unfortunately, it is too late.", "No fee is due."),
    ("not in stock", "It is not in stock.", "It is in stock."),
    ("shipped", "Do not worry: shipped.", "It has never shipped."),
    ("shipped", "Believe it or not shipped it was.", "It has not yet been shipped."),
    ("refund", "No. Refund issued.", "There is no refund."),
    ("dock", "It is not the lamp, it is the dock.", "It is not the dock, it is the lamp."),
    ("dock", "Is it the lamp? No\nDock", 'It is not "dock".'),
    ("1234", "It is order no 1234.", "There is no 1234."),
    (N(18), "It is 18, not 16.", "It is 16, not $18."),
    ("no", "No.", "I have no idea."),
    ("no", "**No**, it is sold out.", "No idea."),
    ("no", "No it is not.", "No problem! Yes, it is."),
    ("no", "I checked both bins, and the answer is no.", "Yes, there is no delay."),
    ("no", "In stock: no", "I cannot give a yes or no."),
    ("no", '{"in_stock": "no"}', "No-one knows."),
    ("no", "No. 5 units are missing.", "It is in bin no. 5."),
    ("No", "Yes or no? No - it is late.", "Yes. Is it late? No."),
    ("no", "Short answer: no. Long answer: it left on Monday.", "No? Let me look. Answer: yes"),
    ("yes", "Yes, and there is no fee.", "I can't say yes."),
    ("yes", "It has 22 units, so yes it is.", "No, although the old page says yes."),
    ("yes", "No, wait. The answer is yes.", "That is a yes/no question."),
    ("15", "There are 15, as of 2024-03-01.", "On 2024-03-15."),
    ("15", "A 15-day window.", "On 3/15/2024."),
    ("15", "In March 15 were sold.", "On March 15, 2024."),
    ("15", "A 15-Inch screen.", "At 12:15."),
    ("2024", "On March 15, 2024.", "In 2024-11."),
    ("5", "Allow 3-5 days.", "It is SKU-5."),
    ("3", "Allow 3-5 days.", "Seat 3-A."),
    ("5", "A 3-5-day wait.", "Call 1-5-77."),
    ("17:30", "Open 9:00-17:30.", "Open until 17:45."),
    ("5pm", "Open 9am-5pm.", "Open 9am-6pm."),
    (N(15), "It takes 10-15 days.", "It left on 15-Mar-2024."),
    ("lamp", "The lamp—the red one.", "The desk-lamp."),
    ("lamp", "The lamp - 3 units.", "The lamp-shade."),
    ("desk-lamp", "The desk-lamp.", "The desk-lamp-2."),
    ("ORD-7", "Order #ORD-7's status is open.", "Order ORD-7-B."),
    ("Friday", "Open Monday-Friday.", "The Black-Friday sale."),
    ("Berlin", "A Berlin-based firm.", "In Berlin-Mitte."),
    (N(18), "20 eggs, less 2. Answer: 18", "18 eggs, less 2. Answer: 16"),
    (N(18), "20 - 2\n#### 18", "18 - 2\n#### 16"),
    (N(18), "#### Working\nIt is 18.\n#### Notes\nNone.", "18 - 2\n#### 16\nI hope that helps."),
    (N(18), r"So $\boxed{18\text{ eggs}}$.", r"18 - 2 = $\boxed{16}$, from 18."),
    (N(18), "20 - 2\nA: 18", "18 - 2\nA: 16"),
    (N(18), "B: 18\nA: 5", "Answer: 18. Wait, 2 broke. **Final answer:** 16"),
    (N(18), "There are 18 in all.\nWarehouse A: 5", "Answer: 16. She began with 18."),
    (N(18), "Answer: She has 20 eggs and eats 2.\n\nSo 18 are left.", "Answer: 16\n\nShe had 18."),
    (N(18), "Let me count.\n\n**Answer:**\n\n18", "It was 18. Answer: unknown"),
    (N(18), '{"answer": "eggs", "count": 18}', "Answer: 16\nShe began the day with 18 eggs."),
    (N(18), "Answer: Yes. There are 18.", "Less 2. Answer: She has 16 eggs left now.\n\nShe had 18."),
    ("dock", "Lamp 30, dock 22. Answer: dock", "Lamp 3, dock 22. Answer: lamp"),
    ("Smith", "Answer: Dr. Smith", "Not Smith. Answer: Dr. Jones"),
    ("Answer: 16", "So, Answer: 16", "Answer: 18"),
    (["dock", N(22)], "The dock is short. Answer: 22 units", "The dock had 22. Answer: dock, 20"),
    (["dock", "lamp"], "Answer:\n- dock\n- lamp", "I checked dock and lamp. Answer: dock"),
    ([N(3), N(5)], r"x = \boxed{3} and y = \boxed{5}", r"3 and 5 give \boxed{8}"),
    (re.compile(r"\d+ eggs"), "18 eggs, less 2. Answer: 16", "Answer: 16"),
    (N(4320), r"It is $4\,320$.", r"It is $4\,321$."),
    ("4320", r"\boxed{4,\!320}", r"14\,320"),
    ("Straße", "On the STRASSE.", "On the Strasser."),
    ("STRASSE", "On the Stra\u00adße.", "On the Strase."),
    (ptc.AnyOf("NYC", "New York"), "In New York.", "In York, not NYC."),
    (["late", ptc.AnyOf(N(2), "two")], "It is two days late.", "It is two days early."),
    (MARCH_15, "On March 15th, 2024.", "On March 15, 2023."),
    (MARCH_15, "On the 15th of Mar. 2024.", "On 45366."),
    (MARCH_15, "At 2024-03-15T09:00:00Z.", "It was not 2024-03-15."),
    (MARCH_15, "On 15/03/2024.", "On 15/04/2024."),
    ("15 Mar 2024", "On 2024-03-15.", "On 2024-03-16."),
    ("ｄｏｃｋ.", "The dock is short.", "The docker."),
    (datetime.date(2024, 3, 4), "On 3/4/2024.", "On 4/3/2024."),
    (datetime.datetime(2024, 3, 5), "On 5 March 2024.", "On 15 March 2024."),
    (datetime.datetime(2024, 3, 15, 14, 30), "March 15, 2024 at 2:30 PM", "March 15, 2024 at 2:30 AM"),
]


@pytest.mark.parametrize(("expect", "right", "wrong"), PAIRS, ids=[row[2] for row in PAIRS])
def test_the_right_answer_passes_and_the_wrong_one_fails(expect, right, wrong):
    given = ptc.Case("Which?", expect).expect
    for each in (given, from_saved(json.loads(json.dumps(saved_form(given))))):
        assert (grade_answer(each, right).correct, grade_answer(each, wrong).correct) == (True, False)


@pytest.mark.parametrize(
    ("expect", "answer", "why"),
    [
        ("in stock", "It is not in stock.", "negation"),
        ("no", "I have no idea.", "not as its verdict"),
        ("lamp", "The desk-lamp.", "hyphenated name"),
        (N(18), "18 eggs, less 2. Answer: 16", 'marks is "16"'),
    ],
)
def test_the_reason_says_why_a_mention_did_not_count(expect, answer, why):
    assert why in grade_answer(expect, answer).reason


SKUS = ["dock", "lamp", "cable", "mouse", "hub"]
STOCK = "Stock: lamp 3, dock 2, cable 5, mouse 9, hub 7."


@pytest.mark.parametrize(
    ("answer", "correct"),
    [
        ("The SKUs are lamp, dock, cable, mouse and hub.", None),
        (f"{STOCK} Anything else?", None),
        ("- lamp\n- cable\n- mouse\n- hub\n- dock", None),
        ("1. lamp is red\n2. cable\n3. mouse\n4. hub has four ports\n5. dock", None),
        ("| lamp | 3 |\n| cable | 5 |\n| mouse | 9 |\n| hub | 7 |\n| dock | 2 |", None),
        ("lamp\ncable\nmouse\nhub\ndock", None),
        ("Lamp has 3. Cable has 5. Mouse has 9. Hub has 7. Dock has 2.", None),
        ("Dock is one. So are lamp, cable and mouse. We also sell a hub.", None),
        (f"{STOCK} So the dock is lowest.", True),
        (f"{STOCK} The dock is lower than the lamp. Let me know if you need more.", True),
        ("- lamp: 3\n- cable: 5\n- mouse: 9\n- dock: 2\n\nThe dock.", True),
        (f"{STOCK} Answer: dock", True),
        ("The dock, ahead of the lamp and the hub.", True),
        (f"{STOCK} So the lamp is lowest.", False),
    ],
)
def test_an_answer_that_lists_every_candidate_is_judged_by_its_last_sentence(answer, correct):
    grade = grade_answer(("dock",), answer, Rivals([(sku,) for sku in SKUS * 2]))
    assert (grade.correct, grade.unclear) == (correct, correct is None)


def test_lists_few_rivals_and_overlapping_ones_make_nothing_unclear():
    assert grade_answer(("dock", "lamp"), STOCK, Rivals([(sku,) for sku in SKUS])).correct
    assert grade_answer(
        ("dock",), STOCK, Rivals([("dock",), ("lamp",), ("Lamp",), ("hub",), None, len])
    ).correct
    near = [N(value, within=5) for value in range(10, 15)]
    assert grade_answer(near[0], "It is about 12 units.", Rivals(near)).correct


def test_ten_thousand_cases_are_not_each_tried_against_all_the_others(monkeypatch):
    from ptc_notebook.studies.grading import rivals as module

    rivals, tried, lacking = Rivals([(f"sku{n}",) for n in range(10_000)]), [], module.lacking
    monkeypatch.setattr(module, "lacking", lambda *given: tried.append(1) or lacking(*given))
    assert grade_answer(("sku1",), "It is sku1.", rivals).correct and not tried
    assert grade_answer(("sku1",), "It is sku1. " + "More words. " * 2000, rivals).correct
    assert len(tried) < 50


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ("Allow 3-5 days.", "5"),
        ("Allow 3–5 days.", "3-5"),
        ("From $3-$5.", "5"),
        ("It is 10%-5%.", "5"),
        ("- 5 docks", "5"),
        ("10 minus 5", "5"),
        ("The balance is -$5.", "-5"),
        ("The balance is **–5**.", "-5"),
        ("It is minus 5 outside.", "-5"),
        ("About .5", "0.5"),
        ("It weighs 5kg.", "5"),
        ("12\u202f000 units", "12000"),
        ("There are 1,220 units.", "1220 units"),
        ("It is 12.0 percent.", "12%"),
        ("It costs $1234.5.", "$1,234.50"),
        (r"It costs \$1{,}234.", "1234"),
        ("The _dock_ is short.", "dock"),
        ("__22__", "22"),
        ("The desk **lamp**.", "desk lamp"),
        ("The `desk` [lamp](http://shop/7).", "desk lamp"),
        ("See [the lamp](http://shop/7).", "http://shop/7"),
        (r"sku\_22", "sku_22"),
        ("Call __init__ first.", "__init__"),
        ("12*5 + 3*4", "5"),
        ("R&amp;D", "R&D"),
        ("| dock |22|", "22"),
        ("22. That is the count.", "22"),
    ],
)
def test_an_answer_is_read_as_a_person_reads_it(answer, value):
    assert grade_answer(value, answer).correct


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ("The balance is -5.", "5"),
        ("The balance is −5.", "5"),
        ("The balance is -$5.", "5"),
        ("The balance is $-5.", "$5"),
        ("The balance is -**5**.", "5"),
        ("It is negative 5.", "5"),
        ("余额为-5", "5"),
        ("Allow 3-5 days.", "-5"),
        ("-5 units", "5 units"),
        ("1.5 units", "5 units"),
        ("1,500 units", "500 units"),
        ("About .5", "5"),
        ("1e-5", "5"),
        ("5k", "5"),
        ("12 units", "12%"),
        ("5 items for $7", "$5"),
        ("~~5~~ 7", "5"),
        ("1. dock\n2. lamp", "2"),
        ("See [the lamp](http://shop/7).", "7"),
        ("12*5 + 3*4", "125"),
    ],
)
def test_what_a_person_would_not_read_in_an_answer_is_not_found(answer, value):
    assert not grade_answer(value, answer).correct
