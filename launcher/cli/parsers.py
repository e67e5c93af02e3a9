"""Every command's flags. Kept apart from the commands, so that `--help` imports none of them."""

from argparse import SUPPRESS, ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable
from typing import NamedTuple

_OVERVIEW = """\
Plan this machine's share of a sweep, and write run_all.json for `tmuxp load`.

other commands:
  gen-sweep run EXP      plan and start: here, on --hosts, or under --slurm
  gen-sweep status EXP   show the state of every job
  gen-sweep web [EXP]    serve a live page of curves, tables and jobs
  gen-sweep logs EXP     show a job's output
  gen-sweep attach EXP   go to the sweep's tmux session
  gen-sweep stop EXP     stop all jobs, or some
  gen-sweep steer EXP    change settings, give a GPU back, reorder or pause
  gen-sweep debug EXP ID run one job in this terminal, with a working pdb
  gen-sweep rerun EXP    run jobs again from the start, even done ones
  gen-sweep changes EXP  show each version of the code that jobs have run
  gen-sweep accept EXP   keep the results of jobs whose code has been edited
  gen-sweep pull EXP     bring results back from hosts with their own disks
  gen-sweep report EXP   tabulate and plot a metric
  gen-sweep best EXP     print each task's best settings as a good_config
  gen-sweep appendix EXP write up the hyperparameters, hardware and compute
  gen-sweep bundle EXP   pack what rebuilds the outputs, for anonymous review
  gen-sweep clean        remove finished sessions and output that is not needed
  gen-sweep doctor       check tmux, the GPUs, the disk, hosts and Slurm
  gen-sweep init         write an experiment file to start from
  gen-sweep completion   print a completion script for bash or zsh
  gen-sweep --version
"""
_REPORT_SOURCES = (
    "experiment files, run folders, CSV files of results, or patterns of folders such as "
    "'old/{algo}/{task}/seed{seed}'"
)


def plan_parser() -> ArgumentParser:
    """Return the parser of `gen-sweep EXP`, which names no command."""
    parser = _parser("gen-sweep", _OVERVIEW)
    _add_launch_flags(parser)
    return parser


def command_parser(command: str) -> ArgumentParser:
    """Return the parser of one of COMMANDS."""
    parser = _parser(f"gen-sweep {command}", COMMANDS[command].description)
    COMMANDS[command].add_flags(parser)
    return parser


def _parser(prog: str, description: str) -> ArgumentParser:
    return ArgumentParser(
        prog,
        description=description,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,  # a flag added later must not change what a script's words mean
    )


def _add_launch_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", metavar="EXP", nargs="?", help="an experiment file, or a run folder")
    add(
        "-idx",
        "--machine_idx",
        type=int,
        metavar="I",
        help="this machine's share, from 0 (default: -1, every job)",
    )
    add(
        "-tn",
        "--total_machine_num",
        type=int,
        metavar="N",
        help="the number of shares (default: 8)",
    )
    _add_set(parser)
    _add_where(parser)
    _add_stage(parser, "launch this stage, and what it needs")
    add(
        "--search",
        action="append",
        metavar="KEY=RANGE",
        help="draw from a,b,c or '{from: 1e-5, to: 1e-1, log: true}' (repeatable)",
    )
    add("--trials", type=int, metavar="N", help="how many draws of the search")
    _add_worker_choices(parser)
    add("--smoke", action="store_true", help="try each task once, tiny, in a scratch folder")
    add("--dry-run", action="store_true", help="list the jobs and write nothing")
    add("--json", action="store_true", help="with --dry-run: one JSON object a job")
    _add_no_file_flags(parser)


def _add_no_file_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("with no file: --grid seed=1,2,3 -- python train.py")
    add = group.add_argument
    add("--grid", dest="set", action="append", metavar="KEY=A,B", help="an axis (repeatable)")
    add("--name", help="the sweep's name (default: the script's)")
    add("--style", help="the argument style, such as hydra or equals,negate")
    add("--own-folder", action="store_true", help="run each job in its own folder")


def _add_worker_choices(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--parallel", type=int, metavar="N", help="jobs at once")
    add("--gpus", metavar="0,2", help="GPUs to use, by nvidia-smi's index or UUID, or `none`")
    add("-o", "--output", metavar="FILE", help="the tmuxp file to write (default: run_all.json)")


def _add_set(
    parser: ArgumentParser, does: str = "replace a value or an axis; commas make an axis"
) -> None:
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help=f"{does} (repeatable)"
    )


def _add_where(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="KEY=GLOB",
        help="only jobs whose parameter matches, or compares as in 'lr<1e-3' (repeatable)",
    )


def _add_stage(parser: ArgumentParser, does: str) -> None:
    parser.add_argument("--stage", metavar="NAME", help=does)


def _add_run_flags(parser: ArgumentParser) -> None:
    _add_launch_flags(parser)
    _add_start_flags(parser)
    elsewhere = parser.add_argument_group("elsewhere")
    place = elsewhere.add_mutually_exclusive_group().add_argument
    place("--slurm", action="store_true", help="submit a job array; --dry-run shows its script")
    place("--hosts", metavar="gpu1,gpu2", help="run on these hosts over ssh, or on those of a file")
    add = elsewhere.add_argument
    add("--sync", action="store_true", help="send the code to the hosts first, with rsync")
    add("--skip-bad-hosts", action="store_true", help="go on without hosts that fail the check")
    add("--hand-over", metavar="gpu3", help="move these hosts' unfinished jobs to the others")


def _add_pull_flags(parser: ArgumentParser) -> None:
    _add_selection(parser)
    add = parser.add_argument
    add("--hosts", metavar="gpu1,gpu2", help="names, or a hosts file (default: all known ones)")
    add("--checkpoints", action="store_true", help="bring checkpoints too")


def _add_no_ssh(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--no-ssh", dest="ssh", action="store_false", help="use what the hosts last reported"
    )


def _add_start_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--wait", action="store_true", help="block, and exit 0 only if every job is done")
    add(
        "--no-tmux", dest="tmux", action="store_false", help="run in the foreground; implies --wait"
    )


def _add_selection(parser: ArgumentParser, optional: bool = False) -> None:
    add = parser.add_argument
    nargs = "?" if optional else None
    add("experiment", metavar="EXP", nargs=nargs, help="an experiment file, or a run folder")
    add("ids", metavar="ID", nargs="*", default=[], help="only jobs whose id starts with this")
    _add_set(parser, "only the jobs that a launch with this --set has")
    _add_where(parser)
    _add_stage(parser, "only jobs of this stage, or with '*' of every stage")
    add("--state", metavar="failed,lost", help="only jobs in these states")
    add("--host", metavar="NAME", help="only jobs on this host")


def _add_status_flags(parser: ArgumentParser) -> None:
    _add_selection(parser, optional=True)
    add = parser.add_argument
    _add_no_ssh(parser)
    add("--all", action="store_true", help="every job's row, however many there are")
    add("--watch", action="store_true", help="keep it up to date, until Ctrl-C")
    add("--json", action="store_true", help="one JSON object a job")


def _add_logs_flags(parser: ArgumentParser) -> None:
    _add_selection(parser)
    add = parser.add_argument
    _add_no_ssh(parser)
    add("-f", "--follow", action="store_true", help="go on until the jobs have ended")
    add("-n", "--lines", type=int, metavar="N", help="only the last N lines of each")
    add("--attempt", type=int, metavar="N", help="an earlier attempt, from 1")


def _add_stop_flags(parser: ArgumentParser) -> None:
    _add_selection(parser)
    parser.add_argument("--after", action="store_true", help="let running jobs finish first")


def _add_steer_flags(parser: ArgumentParser) -> None:
    _add_selection(parser)
    add = parser.add_argument
    add("--parallel", type=int, metavar="N", help="jobs at once")
    add("--gpus", metavar="0,2", help="GPUs for the jobs that have yet to start")
    add("--change", action="append", metavar="KEY=VALUE", help="such as timeout=3600 (repeatable)")
    add("--env", action="append", metavar="NAME=VALUE", help="a variable (repeatable)")
    add("--release", metavar="GPU", help="give it back now: its jobs save, and resume elsewhere")
    add("--first", action="store_true", help="move the chosen jobs to the front")
    add("--pause", action="store_true", help="running jobs save, and none starts")
    add("--continue", dest="resume", action="store_true", help="go on after --pause")
    add("--after", action="store_true", help="with --pause or --release: let running jobs finish")


def _add_debug_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", metavar="EXP", help="an experiment file, or a run folder")
    add("id", metavar="ID", nargs="?", default="", help="the job's id, or its first digits")
    _add_set(parser)
    _add_where(parser)
    _add_stage(parser, "a job of this stage (default: the last)")
    add("--gpus", metavar="0", help="choose among these GPUs, or `none`")


def _add_clean_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", metavar="EXP", nargs="?", help="default: every sweep here")
    add("-y", "--yes", action="store_true", help="remove without asking")


def _add_doctor_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", metavar="EXP", nargs="?", help="also check its command, hosts and slurm")
    add("--hosts", metavar="gpu1,gpu2", help="names, or a hosts file (default: all known ones)")


def _add_rerun_flags(parser: ArgumentParser) -> None:
    _add_selection(parser)
    _add_worker_choices(parser)
    _add_start_flags(parser)
    parser.add_argument("--resume", action="store_true", help="leave the old output in place")
    parser.add_argument(
        "--outdated", action="store_true", help="only jobs whose code has changed since they ran"
    )


def _add_changes_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", metavar="EXP", help="an experiment file, or a run folder")
    _add_stage(parser, "only this stage")
    _add_no_ssh(parser)
    add("--json", action="store_true", help="one JSON object a version")


def _add_accept_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", metavar="EXP", help="an experiment file, or a run folder")
    _add_stage(parser, "only this stage")
    add("--check", action="store_true", help="first replay the start of one job of each task")
    add("--seconds", type=float, default=60, metavar="N", help="how long to replay (default: 60)")
    add("--metric", action="append", metavar="M", help="what to compare (default: the sweep's)")
    add("--gpus", metavar="0", help="replay on one of these GPUs, or `none`")


def _add_scoring_flags(parser: ArgumentParser) -> None:
    _add_metric_flags(parser)
    _add_score_flags(parser)
    _add_table_flags(parser)


def _add_metric_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the metric").add_argument
    add(
        "--metric",
        action="append",
        metavar="M",
        help="such as eval/return or loss:min (repeatable; default: the sweep's)",
    )
    add("--minimize", action="store_true", help="lower is better")
    add("--file", metavar="GLOB", help="read only this file of each job's folder")
    add("--step", metavar="KEY", help="the key that holds the step, if it is not found")
    add("--regex", metavar="RE", help="read the metric from the log, as in 'return: (\\S+)'")


def _add_score_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("a job's score (default: its last value)")
    add_exclusive = group.add_mutually_exclusive_group().add_argument
    add_exclusive("--last", type=int, metavar="K", help="the mean of its last K values")
    add_exclusive("--best", action="store_true", help="its best value")
    add_exclusive(
        "--auc", action="store_true", help="the area under its curve, over its span of steps"
    )
    add_exclusive("--window", metavar="FROM:TO", help="the mean of its values over these steps")
    add = group.add_argument
    add("--select-by", metavar="M", help="at the step where this other metric was best")
    add("--at", type=float, metavar="STEP", help="as it stood at this step")
    add("--normalize", metavar="range|FILE", help="scale each task by its own range, or by bounds")
    add("--shared-scale", action="store_true", help="the tasks share a scale, so give their IQM")
    add("--early-stop", action="store_true", help="also count done jobs that stopped far short")


def _add_table_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--unfinished", action="store_true", help="also score jobs that are not done")
    add("--all", action="store_true", help="every launched job, not only today's grid")
    _add_set(parser)
    _add_where(parser)
    _add_stage(parser, "score this stage (default: the last)")
    add("--group-by", action="append", metavar="KEY", help="only these tell settings apart")
    add("--ignore", action="append", metavar="KEY", help="average over these, as over seeds")
    _add_no_ssh(parser)
    add("--digits", type=int, metavar="N", help="decimals to show")


def _add_report_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("experiments", metavar="EXP", nargs="+", help=_REPORT_SOURCES)
    _add_scoring_flags(parser)
    add("--sort", metavar="mean|KEY", help="order the settings by their score, or by a parameter")
    add("--baseline", metavar="KEY=VALUE", help="give each setting's chance of beating this one")
    add(
        "--interval",
        choices=["student", "percentile"],
        default="student",
        help="percentile gives rliable's bootstrap, which few seeds make too narrow",
    )
    add("--difference", action="store_true", help="show differences from full, or the baseline")
    add("--transpose", action="store_true", help="a row for each setting, a column for each task")
    add("--label", action="append", metavar="NAME=TEXT", help="show a name as this (repeatable)")
    add("--order", metavar="A,B", help="these methods, tasks or metrics come first")
    _add_figure_flags(parser)
    add("--profile", metavar="FILE", help="write performance profiles: .pdf, .png, .svg or .csv")
    add("--explain", action="store_true", help="show where each job's number came from")
    add("--json", action="store_true", help="one JSON object for each group of seeds")
    add("--format", choices=["markdown", "latex", "csv"], help="print the table in this form")
    add(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="FILE",
        help="also write a .md, .tex, .csv, .jsonl, .html, .png, .pdf or .svg file (repeatable)",
    )


def _add_figure_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("figures").add_argument
    add(
        "--plot",
        default="curves",
        metavar="KIND",
        help="curves (the default), aggregate, parameter, heatmap, intervals or profile",
    )
    add("--x", metavar="KEY", help="along the axis: step or time for curves, or else a parameter")
    add("--y", metavar="KEY", help="a heat map's second parameter")
    add("--smooth", type=int, metavar="K", help="draw the mean of K neighbouring values")
    add("--band", metavar="KIND", help="std, sem, ci, range or none")
    add("--seeds", action="store_true", help="also draw each seed")
    add("--width", metavar="W", help="column, page, or a number of inches")


def _add_best_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", metavar="EXP", help="an experiment file, or a run folder")
    _add_scoring_flags(parser)
    add("--top", type=int, default=1, metavar="K", help="also list the runners-up, to rank K")
    add("--across-tasks", action="store_true", help="one setting for all tasks")
    add("--json", action="store_true", help="one JSON object a task")
    add("-o", "--output", metavar="FILE", help="also write the good_config to a .py or .yaml file")


def _add_web_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("experiments", metavar="EXP", nargs="*", help=f"{_REPORT_SOURCES} (default: all in runs/)")
    add(
        "--port",
        type=int,
        metavar="N",
        help="the port on 127.0.0.1, or 0 for any free one (default: 8765 if it is free)",
    )


def _add_appendix_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", metavar="EXP", help="a study, an experiment file, or a run folder")
    add("--format", choices=["markdown", "latex"], help="the form to print (default: markdown)")
    add("-o", "--output", metavar="FILE", help="write a .md or .tex file instead")
    _add_no_ssh(parser)


def _add_bundle_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", metavar="EXP", help="a study, an experiment file, or a run folder")
    add("-o", "--output", metavar="FILE.zip", required=True, help="the file to write")
    add("--metric", action="append", metavar="M", help="also pack this metric (repeatable)")
    add("--hide", action="append", metavar="WORD", help="also replace this name (repeatable)")
    add(
        "--allow",
        action="append",
        metavar="WORD",
        help="this names nobody, so keep it (repeatable)",
    )
    _add_no_ssh(parser)


def _add_init_flags(parser: ArgumentParser) -> None:
    help_text = "a new .py or .yaml file (default: experiment.py)"
    parser.add_argument("file", metavar="FILE", nargs="?", default="experiment.py", help=help_text)


def _add_completion_flags(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh"])


def _add_worker_flags(parser: ArgumentParser) -> None:
    parser.add_argument("folder", help="a run folder")
    parser.add_argument("plan", help="a plan's id")
    parser.add_argument("--pane", type=int, help=SUPPRESS)
    parser.add_argument("--shared", action="store_true", help=SUPPRESS)


class Command(NamedTuple):
    """What is known of a command before its module is imported."""

    module: str
    """This names the module in `commands/` that has a function with the command's name."""
    description: str
    add_flags: Callable[[ArgumentParser], None]


COMMANDS = {
    "run": Command(
        "launch", "Plan a sweep and start it: here, on other hosts, or under Slurm.", _add_run_flags
    ),
    "status": Command(
        "status",
        "Show the state of every job. With no EXP, list the sweeps here.",
        _add_status_flags,
    ),
    "web": Command("web", "Serve a live page of curves, tables and jobs.", _add_web_flags),
    "logs": Command("status", "Show what jobs have printed.", _add_logs_flags),
    "attach": Command(
        "control", "Go to a sweep's tmux session, or to a running job's pane.", _add_selection
    ),
    "stop": Command("control", "Stop jobs: SIGTERM, time to save, then SIGKILL.", _add_stop_flags),
    "steer": Command("control", "Change a sweep while it runs.", _add_steer_flags),
    "debug": Command(
        "upkeep", "Run one job in this terminal, in a scratch folder.", _add_debug_flags
    ),
    "clean": Command(
        "upkeep", "Show what is no longer needed, and on confirmation remove it.", _add_clean_flags
    ),
    "doctor": Command("upkeep", "Check this machine, and name each fix.", _add_doctor_flags),
    "rerun": Command(
        "launch", "Run jobs again, even done ones. Their output is set aside.", _add_rerun_flags
    ),
    "changes": Command(
        "changes", "List each version of the code, its jobs, and its diff.", _add_changes_flags
    ),
    "accept": Command(
        "changes", "Record that the edits so far do not change results.", _add_accept_flags
    ),
    "pull": Command(
        "control", "Bring state, logs and metrics from hosts with their own disks.", _add_pull_flags
    ),
    "report": Command(
        "report", "Tabulate and plot a metric, over seeds and across tasks.", _add_report_flags
    ),
    "best": Command("report", "Print each task's best settings as a good_config.", _add_best_flags),
    "appendix": Command(
        "paper",
        "Write up each method's hyperparameters, hardware and compute.",
        _add_appendix_flags,
    ),
    "bundle": Command(
        "paper", "Pack what rebuilds the outputs elsewhere, with no names in it.", _add_bundle_flags
    ),
    "init": Command("init", "Write a commented experiment file to start from.", _add_init_flags),
    "completion": Command(
        "completion",
        'In ~/.bashrc, write: eval "$(gen-sweep completion bash)"',
        _add_completion_flags,
    ),
    "worker": Command(
        "worker", "Run a plan's jobs, one after another. Each pane runs this.", _add_worker_flags
    ),
}
