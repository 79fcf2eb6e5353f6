"""CK's MobileNets study, in the choices and metrics of the bundled mobilenets."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ckflow.formats.foreign import Series
from ckflow.schema.program import Metric
from ckflow.schema.values import Scalar, as_number

Json = Mapping[str, Any]

_METHODS = {"0": "gemm", "1": "direct", "2": "winograd"}
#: The study's entries all say 500, but TensorFlow's scores are those for the whole validation set.
_TENSORFLOW_IMAGES = 50_000
#: CK's choices that mobilenets_choices renames, or that the point's features state.
_MAPPED = re.compile(
    r".*MOBILENET.*(MULTIPLIER|RESOLUTION|VERSION)|[cg]pu_freq"
    r"|CK_(CONVOLUTION_METHOD(_HINT)?|BATCH_(SIZE|COUNT)|SKIP_IMAGES|COMPUTE_(DEVICE|PLATFORM)_ID)"
)
#: Choices that say nothing while they have the study's value.
_DEFAULTS = {"cmd_key": "default", "flags": "-O3", "CK_TF_GPU_MEMORY_PERCENT": 33}
#: The timed runs of the study have one or two batches. More make a run that measures accuracy.
_TIMED_BATCHES = 2


def mobilenets_choices(choices: Json) -> dict[str, Scalar]:
    """The choices of a CK MobileNets point. Empty for any other program."""
    env = choices.get("env", {})
    size = {
        name: as_number(value)
        for name in ("multiplier", "resolution")
        for key, value in env.items()
        if "MOBILENET" in key and key.endswith(name.upper())
    }
    if not (size.get("multiplier") and size.get("resolution")):
        return {}
    # TensorFlow's points carry the hint too, though only the Arm Compute Library reads it.
    hint = str(env.get("CK_CONVOLUTION_METHOD") or env.get("CK_CONVOLUTION_METHOD_HINT", "")).lower()
    batches = as_number(env.get("CK_BATCH_COUNT")) or 1
    mapped: dict[str, Any] = {
        "version": as_number(env.get("CK_ENV_MOBILENET_VERSION")) or 1,
        "multiplier": float(size["multiplier"] or 0),
        "resolution": size["resolution"],
        "batch_size": as_number(env.get("CK_BATCH_SIZE")) or 1,
        "conv_method": "" if _is_tensorflow(choices) else _METHODS.get(hint, hint),
        "batch_count": batches if batches > _TIMED_BATCHES else None,
        "skip_images": as_number(env.get("CK_SKIP_IMAGES")),
        **{name: choices.get(name, "") for name in ("cpu_freq", "gpu_freq")},
    }
    return {name: value for name, value in mapped.items() if value}


def unmapped_choices(choices: Mapping[str, Scalar]) -> dict[str, Scalar]:
    """The choices that the bundled mobilenets lacks, such as a data layout. They keep CK's names."""
    unmapped = {}
    for name, value in choices.items():
        if not _MAPPED.fullmatch(name) and value != _DEFAULTS.get(name):
            unmapped[name] = value
    return unmapped


def mobilenets_series(
    series: Mapping[str, Series], repetitions: Sequence[Json], choices: Json, flat: Json, meta: Json
) -> dict[str, Series]:
    """The study pasted accuracy from a separate run into flat.json. The timed runs scored one or two images."""
    found: dict[str, Series] = {}
    if "prediction_time_avg_s" in series:
        runs = [[round(1000 * seconds, 9) for seconds in run] for run in series["prediction_time_avg_s"][1]]
        found["latency_ms"] = Metric("ms", "lower"), runs
    is_pasted = flat.get("##characteristics#run#accuracy_top1#repeats") == 1 < len(repetitions)
    for name in ("top1", "top5"):
        if is_pasted:
            scores = [flat[f"##characteristics#run#accuracy_{name}#min"]]
        else:
            scores = [run[f"accuracy_{name}"] for run in repetitions[:1] if f"accuracy_{name}" in run]
        for score in scores:
            found[name] = Metric("", "higher", exact=True), [[float(score)]]
    if is_pasted:
        images = _TENSORFLOW_IMAGES if _is_tensorflow(choices) else as_number(meta.get("dataset_size"))
    else:
        images = sum(len(run.get("frame_predictions", [])) for run in repetitions[:1])
    if images and "top1" in found:
        found["images"] = Metric(exact=True), [[float(images)]]
    return found | {name: values for name, values in series.items() if not name.startswith("accuracy_top")}


def _is_tensorflow(choices: Json) -> bool:
    return "tensorflow" in choices.get("data_uoa", "")
