"""What each kind of training costs, and a comparison of solvers, by the commands."""

from collections.abc import Iterator

from experiments.bench.measure import SEED, Settings, command
from experiments.bench.report import Row, quantity
from isp.files import read_json

KINDS = {
    "the default": [],
    "dominant currents as the input": ["model_input=dominant_current"],
    "three frequencies": ["geometry.wavelength=[0.075,0.15,0.3]"],
    "TE": ["geometry.polarisation=TE"],
    "the measurement loss": ["loss=measurement"],
    "a corrector, with twelve guesses a scene": ["experiment=corrector", "data=digits"],
}


def trainings(settings: Settings) -> Iterator[Row]:
    """One epoch of each kind."""
    count, default = settings.pick(16, 48, 480), None
    shared = [*_shared(settings), f"data.train={count}", "data.val=2", "data.test=2"]
    for number, (name, options) in enumerate(KINDS.items()):
        output = settings.scratch / str(number)
        usage = command("train", *options, *shared, "trainer.epochs=1", f"output={output}")
        seconds = read_json(output / "training_time.json")["in_steps"] / count
        notes = f"the command takes {quantity(usage.seconds, 's')}, {quantity(usage.memory, 'B')}"
        yield Row(f"training on a scene of {count}: {name}", seconds, default, notes)
        default = default or seconds


def comparison(settings: Settings) -> Iterator[Row]:
    """`isp.evaluate solvers=[bp,bim,csi]` on digits, without the verdict and with it."""
    count, without = settings.pick(2, 8, 64), None
    shared = [*_shared(settings), f"data.test={count}", "solvers=[bp,bim,csi]"]
    for option in ("verdict=false", "verdict=true"):
        output = settings.scratch / option.replace("=", "-")
        seconds = command("evaluate", *shared, option, f"output={output}").seconds
        solving = count * sum(read_json(output / "timing.json")["seconds_per_scene"].values())
        notes = f"the solvers take {quantity(solving, 's')} of it"
        yield Row(f"BP, BIM and CSI on {count} digits, {option}", seconds, without, notes)
        without = seconds


def _shared(settings: Settings) -> list[str]:
    grid = [f"geometry.{name}={getattr(settings.geometry, name)}" for name in ("size", "pixels")]
    data = [f"data_dir={settings.scratch / 'data'}", f"data.seed={SEED}"]
    return [*grid, *data, "test_snr=20", "device=cpu"]
