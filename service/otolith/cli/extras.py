"""Which extra to install for a module that is missing."""

MODULES_OF_EXTRA = {
    "train": {"bs4", "jinja2", "matplotlib", "onnx", "platformdirs", "safetensors", "sklearn", "torch"},
    "ingest": {
        *("distributed", "fsspec", "h5netcdf", "httpx", "jinja2", "matplotlib", "pyarrow"),
        *("tenacity", "xarray"),
    },
    "agile": {
        *("bs4", "filelock", "fsspec", "huggingface_hub", "kagglehub", "matplotlib", "onnx", "PIL"),
        *("platformdirs", "pooch", "pyarrow", "sklearn", "umap"),
    },
    "tflite": {"ai_edge_litert"},
    "savedmodel": {"tensorflow", "tf2onnx"},
}
COMMANDS_OF_EXTRA = {"ingest": {"ingest", "export", "report"}, "agile": {"agile", "review"}}


def extra_with(module: str, command: str) -> str | None:
    """Extras share packages. The command's own comes first, so that nobody installs PyTorch for a plot."""
    holders = [extra for extra, modules in MODULES_OF_EXTRA.items() if module in modules]
    own = [extra for extra in holders if command in COMMANDS_OF_EXTRA.get(extra, ())]
    return next(iter(own or holders), None)
