"""The Slurm scripts, run with stand-ins for Slurm, Apptainer and all that is in the image but `check-driver`."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from tests.stand_ins import ROOT, StandIns

SCRIPT = ROOT / "cluster" / "slurm" / "train.sbatch"
REHEARSAL_PASSES = 'case "$*" in *--rehearse*) exit 0 ;; esac'
WORKS = "touch working; while true; do sleep 0.05; done"


class Slurm(StandIns):
    def __init__(self, store):
        super().__init__(store)
        self.store, self.job = store, None
        self.environment |= {
            "STORE": str(store),
            "SLURM_JOB_ID": "12345",
            "SLURM_JOB_NODELIST": "gh[1-3]",
            "SLURM_CPUS_ON_NODE": "72",
        }
        self.add("scontrol", 'if [ "$1" = show ]; then printf "%s\\n" gh1 gh2 gh3; fi')
        self.add("srun", 'while [[ $1 == --* ]]; do shift; done; exec "$@"')
        self.add("apptainer", 'until [[ $1 == *.sif ]]; do shift; done; shift; exec "$@"')
        self.add("nvidia-smi", "echo 580.65.06")
        self.add("ray", "echo >>joined; exec sleep 60")
        self.add("python", "[[ $2 =~ \\<\\ ([0-9]+) ]] && sleep 0.1 && (($(wc -l <joined) >= BASH_REMATCH[1]))")
        self.add("sse-ray")

    def start(self, *arguments, **variables):
        with (self.store / "output").open("w") as output:
            self.job = subprocess.Popen(
                [SCRIPT, *arguments], env=self.environment | variables, stderr=output, start_new_session=True
            )
        return self

    def warn_once_working(self):
        while not (self.store / "working").exists():
            assert self.job.poll() is None, self.output
            time.sleep(0.02)
        self.job.send_signal(signal.SIGUSR1)
        return self

    @property
    def status(self):
        return self.job.wait(timeout=30)

    @property
    def output(self):
        return (self.store / "output").read_text()

    @property
    def is_requeued(self):
        return ["requeue", "12345"] in self.calls("scontrol")


@pytest.fixture
def slurm(tmp_path):
    (tmp_path / "a store").mkdir()
    yield (slurm := Slurm(tmp_path / "a store"))
    with suppress(ProcessLookupError, AttributeError):  # As Slurm does, end what the script left.
        os.killpg(slurm.job.pid, signal.SIGKILL)


def test_a_job_is_rehearsed_and_then_run_once_every_node_has_joined(slurm):
    slurm.add("sse-ray", "[[ $(wc -l <joined) == 3 && $RAY_ADDRESS == gh1:22345 && ${#RAY_AUTH_TOKEN} == 64 ]]")
    assert slurm.start("paper", "run_dir=runs/two words").status == 0, slurm.output
    job = ["train", "paper", "run_dir=runs/two words"]
    assert slurm.calls("sse-ray") == [[*job, "--rehearse"], job]
    nodes = [word for call in slurm.calls("srun") for word in call if word.startswith("--nodelist")]
    assert sorted(nodes) == ["--nodelist=gh1", "--nodelist=gh2", "--nodelist=gh3"]
    head, *workers = slurm.calls("ray")
    assert {"--head", "--port=22345", "--num-cpus=63"} <= set(head)
    assert all("--address=gh1:22345" in worker for worker in workers)
    assert all("--nv" in call for call in slurm.calls("apptainer"))
    assert not slurm.is_requeued


def test_a_study_runs(slurm):
    assert slurm.start("study", "studies/main", "--only", "Direct LLM").status == 0
    assert slurm.calls("sse-ray") == [["study", "studies/main", "--only", "Direct LLM"]]


def test_a_failed_rehearsal_ends_the_job_before_the_run(slurm):
    slurm.add("sse-ray", "exit 3")
    assert (slurm.start("paper").status, len(slurm.calls("sse-ray")), slurm.is_requeued) == (3, 1, False)


def test_an_old_driver_ends_the_job_before_ray_starts(slurm):
    slurm.add("nvidia-smi", "echo 570.133.20")
    assert (slurm.start("paper").status, slurm.calls("ray")) == (1, [])
    assert "570.133.20" in slurm.output


def test_a_node_that_fails_to_join_ends_the_job(slurm):
    slurm.add("ray", "[[ $* == *--head* ]] || exit 1; echo >>joined; exec sleep 60")
    assert (slurm.start("paper").status, slurm.calls("sse-ray")) == (1, [])
    assert "Ray did not start" in slurm.output


def test_at_the_warning_the_run_saves_before_the_job_is_requeued(slurm):
    slurm.add("sse-ray", f"{REHEARSAL_PASSES}; trap 'sleep 0.3; scontrol saved; exit 75' USR1; {WORKS}")
    assert slurm.start("paper").warn_once_working().status == 0
    assert slurm.calls("scontrol")[1:] == [["saved"], ["requeue", "12345"]]


def test_a_run_that_does_not_stop_is_requeued_when_the_grace_is_over(slurm):
    slurm.add("sse-ray", f"{REHEARSAL_PASSES}; trap '' USR1; {WORKS}")
    assert (slurm.start("paper", GRACE_S="0.2").warn_once_working().status, slurm.is_requeued) == (0, True)


def test_a_run_that_finishes_after_the_warning_is_not_requeued(slurm):
    slurm.add("sse-ray", f"{REHEARSAL_PASSES}; trap 'exit 0' USR1; {WORKS}")
    assert (slurm.start("paper").warn_once_working().status, slurm.is_requeued) == (0, False)


@pytest.mark.parametrize("handler", ["trap 'exit 0' USR1", ":"], ids=["it finishes", "it dies of the signal"])
def test_a_warning_during_the_rehearsal_leaves_the_run_for_the_next_turn(slurm, handler):
    slurm.add("sse-ray", f"{handler}; {WORKS}")
    assert slurm.start("paper").warn_once_working().status == 0
    assert (len(slurm.calls("sse-ray")), slurm.is_requeued) == (1, True)


@pytest.mark.parametrize(("hours", "status"), [(2, 1), (24, 0)])
def test_a_time_limit_shorter_than_the_warning_is_refused(slurm, hours, status):
    assert slurm.start("paper", SLURM_JOB_END_TIME=str(int(time.time()) + hours * 3600)).status == status


def test_the_job_asks_for_all_memory_and_is_requeued_before_its_time_limit():
    text = SCRIPT.read_text()
    assert {"--exclusive", "--mem=0", "--requeue"} <= set(re.findall(r"^#SBATCH (\S+)", text, re.MULTILINE))
    assert int(re.search(r"GRACE_S:-(\d+)", text)[1]) + 60 < int(re.search(r"--signal=B:USR1@(\d+)", text)[1])


def test_prefetch_fills_the_folders_that_the_job_reads(slurm):
    slurm.add("hf", 'echo "$HF_HOME" >>"$STORE/folders"')
    slurm.add("sse-ray", 'echo "$HF_HOME" >>"$STORE/folders"; echo "$SSE_RAY_CACHE" >>"$STORE/folders"')
    subprocess.run([SCRIPT.with_name("prefetch.sh"), "a/b", "c/d"], env=slurm.environment, check=True)
    assert [call[:2] for call in slurm.calls("hf")] == [["download", "a/b"], ["download", "c/d"]]
    assert slurm.start("paper").status == 0
    assert len(set((slurm.store / "folders").read_text().splitlines())) == 2
