"""Every network that can be trained, by name. Listing them does not load PyTorch."""

SHIPPED = ("yolo11n-simam", "wide-cracknet", "doc-cracknet", "area-net")

# A name's ending: the attention block in the backbone, and that in the neck.
ATTENTION: dict[str, tuple[str | None, str | None]] = {
    "": (None, None),
    "-simam": (None, "simam"),
    "-gam": (None, "gam"),
    "-cbam": (None, "cbam"),
    "-simam-backbone": ("simam", None),
    "-gam-backbone": ("gam", None),
    "-cbam-backbone": ("cbam", None),
    "-simam-gam": ("gam", "simam"),
}
DETECTORS = {f"yolo11{size}{ending}": (size, *blocks) for size in "nsmlx" for ending, blocks in ATTENTION.items()}
PATCH_SIZES = {"doc-cracknet": 64, "doc-cracknet-128": 128, "doc-cracknet-256": 256}
NETWORKS = (*DETECTORS, *PATCH_SIZES, "wide-cracknet", "area-net")
