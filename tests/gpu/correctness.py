"""The stages that pass or fail."""

import os
import shutil
import subprocess

from families import BY_MODEL_TYPE, config_of, shrink
from stage import FIXTURES, ROOT, Failure, Findings, Host, attempt

REPLY_TOKENS = 8


def run_tests(host: Host, *programs: str) -> Findings:
    device = "cuda-on-host" if host.is_rehearsal else "cuda"
    for program in programs:
        yield from attempt(program, host.run, program, device)


def wrappers(host: Host) -> Findings:
    return attempt("ptx_test", host.run, "ptx_test")


def attention(host: Host) -> Findings:
    return run_tests(host, "attention_test", "attention_closed_form_test")


def sublayers(host: Host) -> Findings:
    return run_tests(host, "sublayer_test")


def sampling(host: Host) -> Findings:
    return run_tests(host, "sampling_test")


def forward(host: Host) -> Findings:
    return run_tests(host, "forward_test", "self_check_test")


def complete(host: Host, fixture: str) -> Findings:
    request = {"prompt": "Hello", "max_tokens": REPLY_TOKENS, "ignore_eos": True}
    with host.serve(FIXTURES / fixture) as server:
        reply = server.post("/v1/completions", request)
        print(server.log(), reply, sep="")
    if reply["usage"]["completion_tokens"] != REPLY_TOKENS:
        yield Failure(fixture, f"the reply does not have {REPLY_TOKENS} tokens")


def serving(host: Host) -> Findings:
    for fixture in ("tiny-llama", "tiny-gpt-oss"):
        yield from attempt(fixture, complete, host, fixture)


def compare_family(host: Host, model_type: str) -> Findings:
    from compare_transformers import compare  # only some stages need PyTorch

    config = shrink(config_of(model_type)) if host.is_rehearsal else config_of(model_type)
    folder = host.write_checkpoint(host.write_config(model_type, config))
    print(model_type)
    if not compare(host.programs / "sluice", str(folder), host.device, host.device):
        yield Failure(model_type, "further from fp32 than transformers' bf16 allows")
    shutil.rmtree(folder)


def families(host: Host) -> Findings:
    for model_type in BY_MODEL_TYPE:
        yield from attempt(model_type, compare_family, host, model_type)


def sanitize(program: str, *options: str) -> subprocess.CompletedProcess[str]:
    """The tool is given the bundle's program itself, not its launcher."""
    libraries = [str(ROOT / "lib"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    return subprocess.run(
        ["compute-sanitizer", *options, ROOT / "libexec" / program, "cuda"],
        cwd=ROOT,
        env=os.environ | {"LD_LIBRARY_PATH": ":".join(libraries)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def memcheck(_: Host) -> Findings:
    for program in ("sublayer_test", "sampling_test"):
        run = sanitize(program, "--error-exitcode", "1")
        print(run.stdout)
        if run.returncode:
            yield Failure(program, f"exited with {run.returncode}")


def racecheck(_: Host) -> Findings:
    """The tool reports hazards in cuBLASLt's own kernels, and faults if told to leave them out."""
    run = sanitize("self_check_test", "--tool", "racecheck", "--print-limit", "0")
    ours = [line for line in run.stdout.splitlines() if "access at nvjet_" not in line]
    print(*ours, sep="\n")
    hazards = sum("access at " in line for line in ours)
    if run.returncode or hazards:
        yield Failure("self_check_test", f"exited with {run.returncode}, after {hazards} hazards")
