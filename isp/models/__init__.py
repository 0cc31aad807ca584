"""Networks from measurements to contrast: an input transform, then an image-to-image model."""

from isp.models.inputs import BackPropagation, SourceImages
from isp.models.network import Network
from isp.models.residual import ResidualUNet
from isp.models.unet import UNet

__all__ = ["BackPropagation", "Network", "ResidualUNet", "SourceImages", "UNet"]
