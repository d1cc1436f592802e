import json
from pathlib import Path

from tests.forecast.logs import fan_out, log_of


def test_the_magic_takes_a_file_or_a_variable_and_names_of_writes(notebook):
    log, planted = log_of(fan_out, 3)
    Path("my log.json").write_text(json.dumps(log), "utf-8")
    cell = notebook.run('%ptc_forecast "my log.json" --model gpt-4o -o forecast')
    assert f"up to {planted} requests" in cell.text and "ptc-forecast" in cell.displayed[0]["text/html"]
    assert notebook["forecast.cost_saved"] is not None
    assert "save no request" in notebook.run("%ptc_forecast forecast.runs[:2] --writes *_order").text
    notebook.run("runs = forecast.runs")
    assert f"up to {planted} requests" in notebook.run("%ptc_forecast runs").text
    assert f"up to {planted} requests" in notebook.run("%ptc_forecast forecast.runs").text
    assert "absent.json" in str(notebook.attempt("%ptc_forecast absent.json").error)
