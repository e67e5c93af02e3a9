import json
from collections import Counter
from pathlib import Path

import pytest
from support.lab import wait_until

from gen_sweep.launcher.gpus.devices import find_gpus


def devices(lab, wanted=None, **env):
    return [gpu.device for gpu in find_gpus(lab.env | env, wanted).gpus]


def used(starts):
    return Counter(start["env"]["CUDA_VISIBLE_DEVICES"] for start in starts)


@pytest.mark.parametrize(
    ("script", "why", "verdict"),
    [
        ("echo 'Failed to initialize NVML: mismatch'; echo 'NVML 535'; exit 18", "NVML", "unknown"),
        ("echo No devices were found", "No devices were found", "none"),
        ("exit 9", "exit code 9", "unknown"),
        ("true", "nothing", "unknown"),
        ("exec sleep 600", "no answer", "unknown"),
    ],
)
def test_a_failing_nvidia_smi_is_explained_and_named_gpus_hold(
    lab, monkeypatch, script, why, verdict
):
    monkeypatch.setattr("gen_sweep.launcher.gpus.nvidia_smi.QUERY_SECONDS", 0.5)
    monkeypatch.setattr("gen_sweep.launcher.gpus.devices._TRIES", 1)
    monkeypatch.setattr("gen_sweep.launcher.gpus.amd.DRIVER_DEVICE", str(lab.bin / "kfd"))
    lab.program("nvidia-smi", script)
    found = find_gpus(lab.env, None)
    assert not found.gpus and str(found).startswith(verdict)
    assert why in str(found) and "\n" not in str(found)
    assert devices(lab, ["1"]) == devices(lab, CUDA_VISIBLE_DEVICES="1,-1,2") == ["1"]


def test_a_missing_nvidia_smi_means_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr("gen_sweep.launcher.gpus.nvidia_smi.WSL_FOLDER", str(tmp_path))
    monkeypatch.setattr("gen_sweep.launcher.gpus.amd.DRIVER_DEVICE", str(tmp_path / "kfd"))
    assert "not installed" in str(find_gpus({"PATH": str(tmp_path)}, None))


def test_mig_slices_are_devices_in_place_of_their_card(lab):
    lab.gpus("[Insufficient Permissions]", 0)
    slices = [f"MIG-c6d4f1ef-{n}" for n in range(7)]
    lines = [f"  MIG 1g.5gb      Device  {n}: (UUID: {uuid})" for n, uuid in enumerate(slices)]
    cards = [f"GPU {n}: A100 (UUID: GPU-{n}f0e-aa)" for n in range(2)]
    (lab.bin / "listing").write_text("\n".join([cards[0], *lines, cards[1]]))
    assert devices(lab) == [*slices, "1"]
    assert devices(lab, ["0"]) == slices
    assert devices(lab, CUDA_VISIBLE_DEVICES=f"{slices[4]},{slices[2]}") == [slices[4], slices[2]]


@pytest.mark.parametrize(
    ("inherited", "wanted", "expected"),
    [
        ("6,7", None, ["6", "7"]),
        ("GPU-3f0e-aa, GPU-1f", None, ["3", "1"]),
        ("6,7", ["7"], ["7"]),
        ("0,-1,2", None, ["0"]),
        ("", None, []),
    ],
)
def test_gpus_lie_within_the_inherited_ones(lab, inherited, wanted, expected):
    lab.gpus(*[0] * 8)
    assert devices(lab, wanted, CUDA_VISIBLE_DEVICES=inherited) == expected


def test_asking_for_a_hidden_gpu_is_refused(lab):
    lab.gpus(0, 0)
    lab.experiment()
    result = lab.run("--gpus", "0", code=2, env={"CUDA_VISIBLE_DEVICES": "1"})
    assert "the GPUs here are 1" in result.stderr


def test_a_job_goes_to_the_gpu_that_others_use_least(lab):
    lab.gpus(30_000, 9000, 0, 20_000)
    lab.experiment()
    lab.run("--gpus", "0,1,3")
    (start,) = lab.starts()
    assert start["env"]["CUDA_VISIBLE_DEVICES"] == "1"
    assert start["env"]["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"


def test_no_gpu_is_shared_while_another_idles(lab):
    lab.gpus(0, 0, 0, 0)
    lab.experiment(base={"wait_for": "go"}, exclusive={"n": range(7)}, parallel=6)
    lab.start("run", "exp.py", "--no-tmux")
    first = lab.wait_for_starts(6)
    assert used(first) == {"0": 2, "1": 2, "2": 1, "3": 1}

    (alone,) = (start for start in first if start["env"]["CUDA_VISIBLE_DEVICES"] == "3")
    Path(alone["env"]["GEN_SWEEP_JOB_DIR"], "go").touch()
    assert used(lab.wait_for_starts(7)) - used(first) == {"3": 1}


def test_two_sweeps_on_one_machine_avoid_each_other(lab):
    lab.gpus(0, 0)
    for count, name in enumerate(("first", "second"), 1):
        lab.experiment(name=name, base={"wait_for": "go"})
        lab.start("run", "exp.py", "--no-tmux")
        lab.wait_for_starts(count)
    assert used(lab.starts()) == {"0": 1, "1": 1}


def test_jobs_per_gpu_holds_back_extra_workers(lab):
    lab.gpus(0)
    alone = "sh -c 'mkdir busy && sleep 0.3 && rmdir busy'"
    lab.experiment(command=alone, exclusive={"n": range(4)}, parallel=3, jobs_per_gpu=1)
    lab.run()
    assert lab.states() == ["done"] * 4


def test_parallel_defaults_to_filling_the_gpus(lab):
    lab.gpus(0, 0, 0)
    lab.experiment(exclusive={"n": range(20)}, parallel=None, jobs_per_gpu=2)
    summary = lab.gen_sweep("exp.py").stderr
    assert "6 panes" in summary
    assert "0, 1, 2 (A100)" in summary


def test_lost_prohibited_and_exclusive_cards_and_reserved_memory(lab):
    lab.gpus("[GPU is lost]", "[GPU requires reset]", 0, 100, "[N/A]")
    modes = "GPU-2f0e-aa, Prohibited, 9, 0, 9\nGPU-3f0e-aa, Exclusive_Process, 40000, 100, 39400"
    (lab.bin / "modes").write_text(modes)
    found = find_gpus(lab.env, None).gpus
    assert [bool(gpu.fault) for gpu in found] == [True, True, True, False, False]
    assert [(gpu.is_exclusive, gpu.free_mib) for gpu in found[3:]] == [
        (True, 39400),
        (False, 40000),
    ]
    alone = "sh -c '[ $CUDA_VISIBLE_DEVICES = 3 ] && mkdir busy && sleep 0.2 && rmdir busy'"
    lab.experiment(command=alone, exclusive={"n": range(3)}, gpus=[0, 1, 2, 3])
    lab.run()
    assert (
        "GPU 0 is set aside: nvidia-smi says GPU is lost"
        in lab.gen_sweep("status", "exp.py").stdout
    )


def test_a_mig_card_is_never_handed_out_whole(lab):
    lab.gpus(0)
    (lab.bin / "cards").write_text("0, GPU-0f0e-aa, 30, 40000, [N/A], A100\n")
    assert devices(lab) == [] and find_gpus(lab.env, None).trouble


@pytest.mark.parametrize("failing", ["1", "4|5|6|7|8|9"])
def test_a_query_that_fails_for_a_while_sends_no_job_to_the_cpu(lab, failing):
    lab.gpus(0)
    (lab.bin / "nvidia-smi").rename(lab.bin / "real")
    count = (
        f"echo >> {lab.bin}/calls; case $(wc -l < {lab.bin}/calls) in {failing}) exit 255;; esac"
    )
    lab.program("nvidia-smi", f'{count}; exec real "$@"')
    lab.experiment(exclusive={"n": range(3)}, parallel=1)
    lab.run()
    assert used(lab.starts()) == {"0": 3}


def test_inherited_numbers_keep_cudas_own_order(lab):
    lab.gpus(0, 0)
    lab.experiment()
    lab.run(env={"CUDA_VISIBLE_DEVICES": "1"})
    [env] = (start["env"] for start in lab.starts())
    assert (env["CUDA_VISIBLE_DEVICES"], env.get("CUDA_DEVICE_ORDER")) == ("1", None)


def dying(lab, condition, error="CUDA error: launch failure", **settings):
    """Its jobs note their GPU, and die where the shell's condition holds."""
    script = f"echo $CUDA_VISIBLE_DEVICES >> seen; if {condition}; then echo '{error}'; exit 1; fi"
    lab.program("job", f"{script}; sleep 0.1")
    lab.experiment(**{"command": "job", "exclusive": {"n": range(12)}, "parallel": 3} | settings)


def test_broken_cards_cost_no_job_are_set_aside_and_are_tried_again(lab):
    lab.gpus(0, 0, 5000)
    dying(lab, "[ $CUDA_VISIBLE_DEVICES != 2 -a ! -e mended ]")
    lab.run()
    board = " ".join(lab.gen_sweep("status", "exp.py").stdout.split())
    assert all(f"GPU {n} is set aside for" in board for n in "01") and "launch failure" in board
    assert len((lab.directory / "seen").read_text().split()) <= 12 + 12
    for path in lab.directory.glob("runs/study/cards/*"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"until": 1}))
    lab.touch("mended")
    lab.run("--set", "n=20,21,22")
    assert "0" in {job["gpu"] for job in lab.jobs()}
    assert "set aside" not in lab.gen_sweep("status", "exp.py").stdout


def test_a_job_that_fails_everywhere_fails_soon_and_condemns_no_card(lab):
    lab.gpus(*[0] * 6)
    dying(lab, '[ "$2" -lt 4 ]', retries=1, retry_backoff=0)
    lab.run(code=1)
    assert Counter(lab.states()) == {"failed": 4, "done": 8}
    assert max(job["attempts"] for job in lab.jobs()) <= 8
    assert "set aside" not in lab.gen_sweep("status", "exp.py").stdout


OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"


def test_a_colleagues_full_card_is_passed_over_or_waited_for(lab):
    lab.gpus(39_900, 0)
    dying(lab, "[ $CUDA_VISIBLE_DEVICES = 0 -a ! -e freed ]", OUT_OF_MEMORY)
    lab.run()
    assert {(job["gpu"], job["attempts"]) for job in lab.jobs()} == {("1", 1)}
    launch = lab.start("run", "exp.py", "--no-tmux", "--gpus", "0", "--set", "n=20")
    wait_until(
        lambda: "Waiting for a GPU. 0: less than" in lab.gen_sweep("status", "exp.py").stdout
    )
    lab.touch("freed")
    lab.gpus(0, 0)
    assert launch.wait() == 0


def test_out_of_memory_brings_fewer_neighbours_and_alone_it_is_a_failure(lab):
    lab.gpus(0)
    crowded = 'touch on.$$; sleep 0.3; n=$(ls on.* | wc -l); rm on.$$; [ $n -gt 1 -o "$2" = 0 ]'
    dying(lab, crowded, OUT_OF_MEMORY, exclusive={"n": range(4)}, parallel=4)
    lab.run(code=1)
    assert {job["params"]["n"] for job in lab.jobs("--state", "done")} == {1, 2, 3}


def test_auto_fills_a_card_by_the_peak_of_other_seeds(lab):
    lab.gpus(0)
    report = f"echo GPU-0f0e-aa, $$, 11000 >> {lab.bin}/processes"
    lab.program(
        "job", f"{report}; touch on.$$; sleep 1.2; ls on.* | wc -l >> crowds; sleep 0.2; rm on.$$"
    )
    lab.experiment(command="job", exclusive={"seed": range(6)}, jobs_per_gpu="auto", parallel=6)
    lab.run()
    crowds = list(map(int, (lab.directory / "crowds").read_text().split()))
    assert crowds[0] == 1 and max(crowds) in (2, 3)
    assert {job["peak_gpu_memory_mb"] for job in lab.jobs()} == {11000}


def test_a_cap_holds_across_sweeps(lab):
    lab.gpus(0)
    lab.experiment(name="first", base={"wait_for": "go"}, gpu_cap=1)
    lab.start("run", "exp.py", "--no-tmux")
    lab.wait_for_starts(1)
    lab.experiment()
    launch = lab.start("run", "exp.py", "--no-tmux")
    wait_until(lambda: "it has its most jobs, 1" in lab.gen_sweep("status", "exp.py").stdout)
    lab.touch("go")
    assert launch.wait() == 0


def test_cards_that_others_use_can_be_avoided(lab):
    lab.gpus(300, 300, 9000)
    (lab.bin / "processes").write_text("GPU-0f0e-aa, 1, 290\n")
    lab.experiment(exclusive={"n": range(4)}, avoid_used_gpus=True)
    lab.run()
    assert used(lab.starts()) == {"1": 4}
