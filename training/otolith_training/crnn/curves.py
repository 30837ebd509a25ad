"""Learning curves as a picture."""

from io import BytesIO

from matplotlib.figure import Figure

from otolith_training.crnn.loop import History


def plot_curves(curves: dict[str, History]) -> bytes:
    """A PNG with a colour for each run: training loss dashed, and validation loss solid."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for number, (title, history) in enumerate(curves.items()):
        steps = [point["step"] for point in history]
        for kind, style in (("training", ".--"), ("validation", ".-")):
            if f"{kind}_loss" in history[0]:
                losses = [point[f"{kind}_loss"] for point in history]
                axes.plot(steps, losses, style, color=f"C{number}", label=f"{title}, {kind}")
    axes.set(xlabel="Step", ylabel="Binary cross-entropy", ylim=(0, None))
    figure.legend(loc="outside right upper", fontsize="small", frameon=False)
    picture = BytesIO()
    figure.savefig(picture, format="png", dpi=100)
    return picture.getvalue()
