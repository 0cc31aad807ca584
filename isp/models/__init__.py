"""Networks from measurements to contrast: a model on an input's images, or one with the physics."""

from isp.models.corrector import Corrector
from isp.models.inputs import BackPropagation, DominantCurrent, SourceImages
from isp.models.network import Network
from isp.models.residual import ResidualUNet
from isp.models.unet import UNet
from isp.models.unrolled import Unrolled

__all__ = [
    "BackPropagation",
    "Corrector",
    "DominantCurrent",
    "Network",
    "ResidualUNet",
    "SourceImages",
    "UNet",
    "Unrolled",
]
