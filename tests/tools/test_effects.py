import pytest

from ptc_notebook.tools.effects import looks_like_write

WRITES = """
    order place_order sendEmail make_payment process_refund email_customer deposit grant_access open_ticket
    resolve_ticket log_event store_memory increment_counter shop__cancel_order order_item user_delete
    get_or_create_user findAndDelete check_out
"""
READS = """
    order_status order_total open_tickets open_file store_hours log_lines email_of credit_limit resolve_host
    get_refund last_deposit process_list price next_launch check_in_time get_orders_and_returns
"""


@pytest.mark.parametrize("name", [*WRITES.split(), *READS.split()])
def test_a_name_says_whether_its_tool_may_write(name):
    assert looks_like_write(name) == (name in WRITES.split())
