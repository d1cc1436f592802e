import subprocess
import sys
from pathlib import Path

SOAK = Path(__file__).parents[2] / "benchmarks" / "soak.py"


def test_a_short_soak_leaves_processes_threads_descriptors_and_memory_flat():
    done = subprocess.run([sys.executable, SOAK, "250"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| 250 | 1 |" in done.stdout
