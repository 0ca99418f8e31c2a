"""A store serves a run again exactly when the user's code would give the same numbers."""

import dataclasses
import functools
import importlib
import pickle
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import loky
import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, sparse, stats
from sklearn.linear_model import Ridge

import jaxbandits as jb
from jaxbandits.identity import parts
from jaxbandits.runner.packing import packed_or_why_not
from jaxbandits.runner.study import Study
from tests.helpers import EVERY, ROOT, L, data, positive, python, quick_and_long, run

pytestmark = pytest.mark.filterwarnings(
    "error::jaxbandits.RunWarning", "ignore:.*runs on XLA.*callback:jaxbandits.RunWarning"
)
ENV = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), jb.losses.Linear([[0.0, 1.0]]))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    forget()


def forget():
    for name in ("mine", "rules", "package", "package.rules", "package.other"):
        sys.modules.pop(name, None)
    importlib.invalidate_caches()


def arm(learner, env=ENV, **options):
    """Arm k loses k."""
    return run(env, learner, 1, 1, **{"store": "kept"} | options).loss.item()


def key(learner, env=ENV):
    return Study(env, learner, 5, 1).jobs[0].run.key


class Fixed(L.Learner):
    rule: Callable = eqx.field(static=True)
    feedback = "semi"

    def init(self, problem, key):
        return None

    def act(self, problem, state, round):
        return L.Decision(jax.nn.one_hot(self.rule(), 2))

    def update(self, problem, state, round, feedback):
        return None


@dataclasses.dataclass
class Asks:
    problem: object
    rng: object
    rule: Callable
    thing: object = None

    @functools.cached_property
    def choice(self):
        return int(self.rule() if self.thing is None else self.rule(self.thing))

    def act(self, x):
        return self.choice

    def update(self, x, action, loss):
        pass


KINDS = {"JAX": Fixed, "NumPy": lambda rule: L.FromNumPy(Asks, rule=rule)}
FILES = {
    "rules.py": "def pick(): return ARM",
    "package/__init__.py": "",
    "package/rules.py": "import package.other\ndef pick(): return package.other.value",
    "package/other.py": "import package.rules\nvalue = ARM",
    "arm.txt": "ARM",
}
EDITS = {
    "submodule": "import package.rules\ndef rule(): return package.rules.pick()",
    "late import": "def rule():\n from package import rules\n return rules.pick()",
    "getattr": "import rules\ndef rule(): return getattr(rules, 'pi' + 'ck')()",
    "default": "def rule(arm=ARM): return arm",
    "lru_cache": "@functools.cache\ndef rule(): return ARM",
    "jit": "import jax\nrule = jax.jit(lambda: ARM)",
    "file": "def rule(): return int(open('arm.txt').read())",
    "__post_init__": """
@dataclasses.dataclass
class Settings:
    def __post_init__(self): self.arm = ARM
def rule(): return Settings().arm""",
    "cached_property": """
class Settings:
    @functools.cached_property
    def arm(self): return ARM
def rule(): return Settings().arm""",
    "twelve that name each other": "".join(
        f"def f{i}(n): return [{', '.join(f'f{j}' for j in range(12))}][n](n - 1) if n else ARM\n"
        for i in range(12)
    )
    + "def rule(): return f0(3)",
}


def edited(code, value):
    """The rule of a module that has been written and imported anew."""
    for name, text in (FILES | {"mine.py": f"import dataclasses, functools\n{code}"}).items():
        Path(name).parent.mkdir(exist_ok=True)
        # Python would trust its bytecode for a file of the same size and second.
        Path(name).write_text(text.replace("ARM", str(value)) + "\n" * value)
    forget()
    return importlib.import_module("mine").rule


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_gets_new_numbers_and_a_comment_keeps_the_old(edit):
    code, make = EDITS[edit], Fixed
    played = [arm(make(edited(*one))) for one in [(code, 0), (code, 1), (f"# Hm.\n{code}", 1)]]
    assert played == [0, 1, 1]
    assert len(list(Path("kept/runs").iterdir())) == 2


@pytest.mark.parametrize("edit", ["submodule", "file"])
def test_a_numpy_class_is_reused_only_under_its_version(edit):
    def played(value, **version):
        return arm(L.FromNumPy(Asks, rule=edited(EDITS[edit], value), **version))

    with pytest.warns(jb.RunWarning, match="give FromNumPy a version=.*computed again"):
        assert [played(0), played(1)] == [0, 1]
    assert [played(0, version=1), played(1, version=1), played(1, version=2)] == [0, 0, 1]


@pytest.fixture
def elsewhere(kind):
    """The arguments that send a learner of this kind to another process."""
    if kind == "NumPy":
        yield {"workers": 2}
    else:
        with loky.ProcessPoolExecutor(1) as executor:
            yield {"executor": executor}


@pytest.mark.parametrize("kind", KINDS)
def test_a_worker_never_runs_another_edition_of_what_it_imports(kind, elsewhere):
    warnings.filterwarnings("ignore", "(Asks|Fixed) ran in this process")
    for edit in ("submodule", "late import"):
        rules = (edited(EDITS[edit], value) for value in (0, 1))
        assert [arm(KINDS[kind](rule), store=None, **elsewhere) for rule in rules] == [0, 1]


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_what_a_worker_cannot_see_runs_here(kind, elsewhere):
    rule = edited(EDITS["late import"], 0)
    importlib.import_module("package.other").value = 1
    with pytest.warns(jb.RunWarning, match="ran in this process alone"):
        assert arm(KINDS[kind](rule), store=None, **elsewhere) == 1


ARM = 0
READS_A_GLOBAL = {
    "plain": lambda: ARM,
    "jit": jax.jit(lambda: ARM),
    "cond": functools.partial(jax.lax.cond, True, lambda: ARM, lambda: 0),
    "callback": lambda: jax.pure_callback(
        lambda: np.int32(ARM), np.int32(0), vmap_method="sequential"
    ),
}


@pytest.mark.parametrize("way", quick_and_long(READS_A_GLOBAL, "jit"))
def test_a_global_is_read_again_by_every_way_of_running(way, monkeypatch):
    learner = Fixed(READS_A_GLOBAL[way])
    warnings.filterwarnings("ignore", ".*calls back into Python.*computed again")
    for value in (0, 1):
        monkeypatch.setitem(globals(), "ARM", value)
        assert arm(learner) == arm(learner, store=None) == value
        assert jb.expected_regret(ENV, learner, horizon=1, seeds=1) == value
        assert jb.testing.run_eagerly(ENV, learner, horizon=1)[0].decision.action[1] == value


def test_an_environment_is_known_by_its_trace_too(monkeypatch):
    losses = jb.losses.Function(jax.jit(lambda t: jnp.full((1, 2), 1.0 + ARM)))
    env = jb.Environment(ENV.contexts, ENV.actions, losses)
    for value in (0, 1):
        monkeypatch.setitem(globals(), "ARM", value)
        assert arm(L.Uniform(), env) == env.problem(1).bounds.highest == 1 + value


@pytest.mark.long
def test_a_derivative_of_the_users_own_is_traced_again(monkeypatch):
    same = jax.custom_jvp(lambda eta: eta)
    same.defjvp(lambda etas, slopes: (etas[0], (1 + ARM) * slopes[0]))
    learner = L.CO2FTRL(L.ScheduleOf(lambda eta: lambda count: same(eta), eta=0.1), 0.1)
    slopes = []
    for value in (0, 1):
        monkeypatch.setitem(globals(), "ARM", value)
        slopes.append(
            jb.gradients.estimate(
                ENV, learner, "eta", horizon=9, seeds=2, rule="tangent"
            ).gradient.item()
        )
    assert slopes[1] == pytest.approx(2 * slopes[0])
    assert slopes[0] < 0


def test_a_trace_ignores_all_that_it_does_not_compute():
    def longer():
        unused = jnp.sin(2.0)  # noqa: F841
        return jax.jit(jnp.argmax)(np.arange(2.0))

    class Renamed(Fixed):
        """Otherwise the same."""

    assert key(Fixed(lambda: jnp.argmax(np.arange(2.0)))) == key(Renamed(longer))
    assert key(Fixed(lambda: jnp.argmax(np.arange(2.0) + 1e-6))) != key(Renamed(longer))


def long_array(k):
    return np.eye(1, 5000, 2500)[0] * k  # its repr does not show the entry that differs


THINGS = {  # how to make the object that picks arm k, and how to read k from it
    "beta": (lambda k: stats.beta(1 + 8 * k, 9 - 8 * k), lambda dist: dist.mean() > 0.5),
    "model": (lambda k: Ridge().fit([[0], [1]], [k, k]), lambda fit: fit.predict([[0]])[0] > 0.5),
    "curve": (lambda k: interpolate.CubicSpline([0, 1], [k, k]), lambda curve: curve(0.5) > 0.5),
    "sparse": (lambda k: sparse.csr_matrix([[1 - k, k]]), lambda matrix: matrix.argmax()),
    "generator": (lambda k: np.random.default_rng(2 - 2 * k), lambda rng: rng.random() > 0.5),
    "frame": (lambda k: pd.DataFrame({"a": long_array(k), "b": "c"}), lambda frame: frame.a.sum()),
    "columns": (lambda k: pd.DataFrame({str(k): [0.5]}), lambda frame: frame.columns[0]),
    "set": (lambda k: {"a", "b", k}, lambda members: 1 in members),
    "made class": (lambda k: dataclasses.make_dataclass("C", [("a", int, k)]), lambda c: c().a),
    "last digit": (lambda k: 1 + k * 2**-52, lambda number: number > 1),
    "order": (lambda k: dict.fromkeys([k, 1 - k]), lambda table: next(iter(table))),
}


@pytest.mark.parametrize("name", THINGS)
def test_an_object_is_known_by_its_state(name):
    make, rule = THINGS[name]
    arms = [arm(L.FromNumPy(Asks, rule=rule, thing=make(k), version=1)) for k in (0, 1, 0)]
    assert arms == [0, 1, 0]
    assert len(list(Path("kept/runs").iterdir())) == 2


KEYS = """
from tests.test_identity import *
def plain(name):
    return L.FromNumPy(Asks, rule=THINGS[name][1], thing=THINGS[name][0](1), version=1)
ways = READS_A_GLOBAL.keys() - {"callback"}
learners = [*map(plain, THINGS), *(Fixed(READS_A_GLOBAL[way]) for way in sorted(ways))]
print(*map(key, learners), key(L.CO2FTRL(lambda count: 1 / (1 + count))))
"""


@pytest.mark.long
def test_keys_are_the_same_in_every_process():
    first, second = (python("-c", KEYS, cwd=ROOT, env={"PYTHONHASHSEED": n}).stdout for n in "12")
    assert first == second
    assert len(set(first.split())) >= len(THINGS) + 3


LOCK = threading.Lock()
DOUBTS = {
    "plain Python": L.FromNumPy(Asks, rule=lambda: not LOCK.locked()),
    "calls back into Python": Fixed(lambda: 1 + READS_A_GLOBAL["callback"]()),
}


@pytest.mark.parametrize("reason", DOUBTS)
def test_in_doubt_it_computes_again_and_says_why(reason):
    for _ in range(2):
        with pytest.warns(jb.RunWarning, match=f"{reason}.*computed again"):
            assert arm(DOUBTS[reason]) == 1
    assert len(list(Path("kept/runs").iterdir())) == 2
    assert arm(DOUBTS[reason], store=None) == 1
    with pytest.raises(ValueError, match="shards would never meet"):
        arm(DOUBTS[reason], shard=(0, 2))


def test_a_parameter_that_cannot_be_copied_is_named():
    with pytest.raises(TypeError, match="parameter thing of Asks cannot be copied"):
        arm(L.FromNumPy(Asks, rule=bool, thing=LOCK))


def test_seeds_do_not_share_a_copy_of_the_global_generator():
    learner = L.FromNumPy(Asks, rule=lambda dist: dist.rvs(), thing=stats.bernoulli(0.5))
    batches = run(ENV, learner, 1, 48).loss.values.reshape(3, 16)
    assert batches.std(1).any()


SHARED = np.random.default_rng(0)


@pytest.mark.parametrize("workers", [1, 2])
def test_batches_do_not_repeat_the_draws_of_a_global_generator(workers):
    learner, before = L.FromNumPy(Asks, rule=lambda: SHARED.integers(2)), SHARED.bit_generator.state
    first, second = run(ENV, learner, 1, 32, workers=workers).loss.values.reshape(2, 16)
    assert first.std() > 0
    assert (first != second).any()
    assert SHARED.bit_generator.state == before


def test_a_global_generator_is_found_past_what_cannot_be_pickled():
    learner = L.FromNumPy(Asks, rule=lambda: LOCK.locked() + SHARED.integers(2))
    assert run(ENV, learner, 1, [5]).loss.item() == run(ENV, learner, 1, 6).loss[0, 5, 0]
    assert run(ENV, learner, 1, 16).loss.std() > 0


def test_a_copy_of_a_module_keeps_its_functions_globals(monkeypatch):
    monkeypatch.setitem(FILES, "rules.py", "chosen = 0\ndef read(): return chosen")
    rule = edited("import rules\ndef rule():\n rules.chosen = 1\n return rules.read()", 0)
    assert pickle.loads(packed_or_why_not(rule))() == 1
    assert sys.modules["rules"].chosen == 0


def test_this_process_plays_the_users_own_objects():
    code = "class Mode: pass\ndef rule():\n import mine\n return mine.Mode is Mode"
    assert arm(KINDS["NumPy"](edited(code, 0)), store=None) == 1


class Model:
    arm = 0

    def __call__(self):
        return np.int32(self.arm)

    def rule(self):
        return jax.pure_callback(self, np.int32(0), vmap_method="sequential")


def test_a_callback_is_never_that_of_an_earlier_object():
    first = Model()
    assert arm(Fixed(first.rule), store=None) == 0
    first.arm = 1
    assert arm(Fixed(Model().rule), store=None) == 0


def test_a_sampler_whose_function_has_changed_is_refused(monkeypatch):
    contexts = jb.contexts.Sampler(lambda key: 2 + ARM + jax.random.uniform(key, (1,)), samples=9)
    env = jb.Environment(contexts, ENV.actions, ENV.losses).rescaled(1)
    monkeypatch.setitem(globals(), "ARM", 1)
    with pytest.raises(ValueError, match="Make the Sampler"):
        arm(L.Uniform(), env)


def test_no_built_in_part_leaves_a_doubt_or_is_taken_for_a_users():
    env = jb.instances.stochastic()
    for learner in EVERY.values():
        assert not parts.user_defined([env, learner, learner.resolve(env.problem(100))])
    assert not parts.is_builtin(type("Exp3", (L.Exp3,), {"__module__": L.Exp3.__module__}))


def test_a_correction_changes_only_the_keys_that_it_touches(monkeypatch):
    learners = [L.CO2FTRL(estimator=jb.estimators.MGR(3)), L.CO2FTRL(), L.Uniform()]
    before = list(map(key, learners))
    monkeypatch.setattr(jb.estimators.MGR, "revision", 2, raising=False)
    assert [key(one) in before for one in learners] == [False, True, True]
    monkeypatch.setattr(jb.losses.Linear, "revision", 2, raising=False)
    assert key(L.Uniform()) not in before


def test_a_correction_of_ties_spares_the_runs_that_meet_none(monkeypatch):
    blank = jb.Environment(jb.contexts.Finite([[0.0], [1.0]]), ENV.actions, ENV.losses)
    epochs = [(L.BoBWRealLinExp3(scale=scale), ENV) for scale in (10, 1e-4)]
    cases = [(L.LinTS(), ENV), (L.LinTS(0), ENV), (L.LinTS(), blank), *epochs]
    now = [key(*case) for case in cases]
    for kind in (L.LinTS, L.Epochs):
        monkeypatch.setattr(kind, "revision", 1)
    assert [key(*case) in now for case in cases] == [True, False, False, True, False]


def test_the_correction_of_drift_spares_short_runs(monkeypatch):
    def keys():
        return [Study(ENV, L.LinTS(), T, 1).jobs[0].run.key for T in (100_000, 100_001)]

    now = keys()
    monkeypatch.setattr(L.LinTS, "revision", 1)
    assert [one in now for one in keys()] == [True, False]


def test_the_keys_of_built_in_runs_never_change():
    """Stores hold runs under these keys. Only a raised `revision` may change one."""
    assert built_in_keys() == data("keys.json")


def built_in_keys():
    arms, theta = jb.actions.Arms(4), np.linspace(0.1, 0.9, 8).reshape(2, 4)
    envs = {
        "late": positive(arms, delay=range(5), available=0.5),
        "sum": positive(arms, feedback="full"),
        "unbounded": positive(arms, noise=jb.losses.Gaussian(0.1)),
        "drifting": jb.Environment(jb.contexts.Ball(2), arms, jb.losses.Drifting(theta, -theta, 9)),
    }
    keys = {name: key(learner, positive(arms)) for name, learner in EVERY.items()}
    return keys | {name: key(L.Exp3(), env) for name, env in envs.items()}
