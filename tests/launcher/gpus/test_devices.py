"""What is made of nvidia-smi's answers on unusual machines, and which GPUs a job then sees."""

from dataclasses import replace

import pytest

from gen_sweep import launcher
from gen_sweep.launcher.backends.slurm.worker import granted_devices
from gen_sweep.launcher.gpus.devices import find_gpus
from gen_sweep.launcher.gpus.source import FixedGpus
from gen_sweep.launcher.gpus.visibility import GPU_LISTS
from gen_sweep.launcher.launch.environment import job_environment

GPUS = "gen_sweep.launcher.gpus"


def only_gpu(lab, row):
    lab.gpus(0)
    (lab.bin / "cards").write_text(f"0, GPU-0f0e-aa, {row}\n")
    (gpu,) = find_gpus(lab.env, None).gpus
    return gpu


def plan_of(lab, **settings):
    lab.experiment(**settings)
    return launcher.plan("exp.py").starts[0].draft.plan


@pytest.fixture
def amd(here, monkeypatch):
    """The lab has a CPU and two AMD GPUs, as the kernel driver lists them."""
    for node, simd_count in enumerate((0, 304, 304)):
        (here.home / str(node)).mkdir()
        properties = f"cpu_cores_count 0\nsimd_count {simd_count}\n"
        (here.home / f"{node}/properties").write_text(properties)
    monkeypatch.setattr(f"{GPUS}.amd.NODES_FOLDER", str(here.home))
    monkeypatch.setattr(f"{GPUS}.amd.DRIVER_DEVICE", str(here.home))
    return here


@pytest.mark.parametrize("error", ["[Unknown Error]", "ERR!"])
def test_a_card_that_only_fails_to_report_its_load_is_used(here, error):
    gpu = only_gpu(here, f"100, 40000, {error}, A100")
    assert (gpu.fault, gpu.free_mib) == ("", 39_900)
    assert only_gpu(here, f"{error}, 40000, {error}, A100").fault
    assert only_gpu(here, "100, 40000, [GPU requires reset], A100").fault


def test_a_gpu_with_no_memory_of_its_own_has_the_machines(here, monkeypatch):
    meminfo = here.home / "meminfo"
    meminfo.write_text("MemTotal: 127600748 kB\nMemFree: 1024 kB\nMemAvailable:  118566368 kB\n")
    monkeypatch.setattr(f"{GPUS}.nvidia_smi.MEMINFO", str(meminfo))
    gpu = only_gpu(here, "[N/A], [N/A], 0, NVIDIA GB10")
    assert (gpu.total_mib, gpu.free_mib) == (124_610, 115_787)
    with pytest.raises(launcher.SweepError, match="Lower gpus_per_job or min_free_memory"):
        plan_of(here, min_free_memory="200G")


def test_a_mig_slice_counts_for_no_more_memory_than_it_has(here):
    here.gpus(0)
    real_mib = {"1g.18gb": 16_384, "2g.35gb": 33_280, "1g.24gb": 20_480, "1g.5gb": 4864}
    listing, table = ["GPU 0: NVIDIA H200 (UUID: GPU-0f0e-aa)"], []
    for number, (profile, mib) in enumerate(real_mib.items()):
        listing.append(f"  MIG {profile}     Device  {number}: (UUID: MIG-{number})")
        table.append(f"|  0    9   0   {number}  |        15MiB / {mib:5}MiB    | 16      0 |")
        table.append("|                  |         0MiB / 65535MiB    |           |")
    (here.bin / "listing").write_text("\n".join(listing))
    for gpu, mib in zip(find_gpus(here.env, None).gpus, real_mib.values(), strict=True):
        assert 0.85 * mib < gpu.total_mib <= mib
    (here.bin / "table").write_text("\n".join(table))
    assert [gpu.total_mib for gpu in find_gpus(here.env, None).gpus] == list(real_mib.values())


def test_nvidia_smi_is_found_where_wsl_keeps_it(here, monkeypatch):
    here.program("nvidia-smi", "echo '0, GPU-0f0e-aa, 0, 24000, 0, RTX 4090'")
    monkeypatch.setattr(f"{GPUS}.nvidia_smi.WSL_FOLDER", str(here.bin))
    assert [gpu.name for gpu in find_gpus({"PATH": str(here.home)}, None).gpus] == ["RTX 4090"]


@pytest.mark.parametrize(("gpus", "expected"), [(None, [None, None, "2"]), ([], ["", None, ""])])
def test_gpus_are_hidden_from_a_job_only_on_request(here, monkeypatch, gpus, expected):
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "2")
    here.experiment(gpus=gpus)
    assert launcher.run("exp.py", tmux=False).ok
    assert launcher.debug("exp.py") == 0
    starts = [*here.starts(), *here.starts("runs/.debug")]
    assert [list(map(start["env"].get, GPU_LISTS)) for start in starts] == [expected] * 2


def test_a_worker_that_lacks_the_named_gpus_shows_its_jobs_no_others(here):
    here.gpus(0)
    assert find_gpus(here.env, ["7"]).variables((), here.env) == {"CUDA_VISIBLE_DEVICES": ""}


def test_a_launch_says_that_amd_gpus_are_not_placed(amd):
    amd.experiment()
    said = launcher.plan("exp.py").starts[0].facts["GPUs"]
    assert said.startswith("2 AMD GPUs found, but jobs are not placed") and "CPU" not in said


def test_named_amd_gpus_are_placed_within_the_inherited_ones(amd):
    env = amd.env | {"HIP_VISIBLE_DEVICES": "1,2"}
    devices = find_gpus(env, ["0", "1"])
    variables = devices.variables(devices.gpus, env)
    assert (variables["HIP_VISIBLE_DEVICES"], variables["CUDA_VISIBLE_DEVICES"]) == ("1", "1")


def test_a_launch_refuses_to_wait_for_an_amd_gpu_to_be_unused(amd):
    with pytest.raises(launcher.SweepError, match="Remove avoid_used_gpus"):
        plan_of(amd, gpus=[0], avoid_used_gpus=True)


def test_the_callers_choice_of_amd_gpus_reaches_jobs_on_this_host_only(amd, monkeypatch):
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "1")
    plan = plan_of(amd)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0")  # as in an older tmux server
    assert job_environment(plan, 1)["ROCR_VISIBLE_DEVICES"] == "1"
    assert job_environment(replace(plan, host="other"), 1)["ROCR_VISIBLE_DEVICES"] == "0"


@pytest.mark.parametrize(
    ("env", "gpus", "granted", "variables"),
    [
        ({"ROCR_VISIBLE_DEVICES": "2,3"}, None, ["2", "3"], {}),
        ({"CUDA_VISIBLE_DEVICES": "1"}, [], ["1"], {}),
        ({}, None, [], {}),
        ({}, [], [], {"CUDA_VISIBLE_DEVICES": ""}),
        ({"CUDA_VISIBLE_DEVICES": "NoDevFiles"}, None, [], {"CUDA_VISIBLE_DEVICES": ""}),
    ],
)
def test_a_job_under_slurm_keeps_the_gpus_that_it_was_granted(here, env, gpus, granted, variables):
    devices = granted_devices(plan_of(here, gpus=gpus), env)
    assert [gpu.device for gpu in devices.gpus] == granted
    assert FixedGpus(devices, env).variables(devices.gpus) == variables
