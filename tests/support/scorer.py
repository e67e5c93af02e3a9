"""A program whose score is its `mean`, plus noise that its seed decides. It takes packs.

A file named `FATE-MEAN-SEED` in its working folder makes that job fail, diverge, end short or wait.
"""

import json
import os
import sys
import time

NOISE = [0, 3, -3, 1, -1, 2, -2]


def run(arguments, folder, pack_size):
    given = dict(zip(arguments[::2], arguments[1::2], strict=True))
    mean, seed = given["--mean"], int(given["--seed"])

    def is_fated(fate):
        return os.path.exists(f"{fate}-{mean}-{seed}")

    while is_fated("wait"):
        time.sleep(0.02)
    if is_fated("fail"):
        sys.exit("Error: it broke")
    if os.path.exists("ignore-seed"):
        seed = 0
    spread = float(given.get("--spread", 1))
    score = float(mean) + spread * NOISE[seed % len(NOISE)]
    if given.get("--task") == "flat":
        score = 500
    values = [-step - seed / 100 - len(given.get("--task", "")) for step in range(7)] + [score]
    if is_fated("nan"):
        values[-1] = float("nan")
    if is_fated("short"):
        values = values[:3]
    with open(f"{folder}/log.jsonl", "w") as log:
        for step, value in enumerate(values, 1):
            row = {"step": 10 * step, "score": value, "pack": pack_size}
            log.write(json.dumps(row) + "\n")


if "GEN_SWEEP_PACK" in os.environ:
    with open(os.environ["GEN_SWEEP_PACK"]) as file:
        jobs = json.load(file)["jobs"]
    for job in jobs:
        run(job["arguments"], job["dir"], len(jobs))
        with open(job["outcome"], "w") as outcome:
            json.dump({"exit_code": 0}, outcome)
else:
    run(sys.argv[1:], os.environ["GEN_SWEEP_JOB_DIR"], 1)
