"""Refusals, suggestions and completions, as a notebook shows them."""

import inspect
import re

import pytest

import theorykit as tk


class Broken(tk.Model):
    noise_std = tk.Parameter("s", "noise", default=1)

    @property
    def helper(self):
        return self.noise_std.missing


@pytest.mark.parametrize(
    ("owner", "typed", "meant"),
    [
        (tk, "expectt", "expect"),
        (tk, "onestep", "OneStep"),
        (tk.Quantity("a"), "latex", "to_latex"),
        (Broken(), "noise_sd", "noise_std"),
        (tk.table({"a": 1}), "to_cvs", "to_csv"),
        (tk.Estimate(1, 1, 2), "std_err", "stderr"),
    ],
)
def test_a_mistyped_attribute_gets_a_suggestion(owner, typed, meant):
    assert not hasattr(owner, typed)
    with pytest.raises(AttributeError, match=f"Did you mean '{meant}'"):
        getattr(owner, typed)


def test_an_error_inside_a_property_is_not_masked():
    with pytest.raises(AttributeError, match="'missing'"):
        _ = Broken().helper


@pytest.mark.parametrize("method", [tk.Quantity.check, tk.Model.check])
def test_a_check_names_every_option(method):
    options = set(inspect.signature(tk.check).parameters) - {"claim", "trial"}
    assert options <= set(inspect.signature(method).parameters)


@pytest.mark.slow
def test_in_a_kernel():
    manager = pytest.importorskip("jupyter_client.manager")
    kernel, client = manager.start_new_kernel()

    def traceback_of(code):
        # By default a kernel drops the requests that arrive just after an error.
        reply = client.execute(code, reply=True, timeout=120, stop_on_error=False)["content"]
        return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(reply.get("traceback", []))).splitlines()

    try:
        assert traceback_of("import theorykit as tk\nq = tk.expect('z^2')") == []
        place, message = traceback_of("x = 1\ntk.expect('rleu(z)')")[:2]
        assert place == "line 2: tk.expect('rleu(z)')"
        assert message.startswith("InputError: ")
        failed = traceback_of("def trial(rng):\n    return 1 / 0\ntk.check(1, trial)")
        assert failed[:2] == ["line 3: tk.check(1, trial)", "line 2, in trial: return 1 / 0"]
        assert len(failed) == 3
        assert traceback_of("q.evalff")[-1].endswith("Did you mean 'evalf'?")
        matches = client.complete("q.check(tol", reply=True, timeout=120)["content"]["matches"]
        assert "tolerance=" in matches
        assert "theorykit/" in "".join(traceback_of("%xmode Verbose\ntk.expect('rleu(z)')"))
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
