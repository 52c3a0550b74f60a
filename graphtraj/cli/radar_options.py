"""The options that say what radar files leave unsaid, which all nowcasting commands take."""

from functools import partial
from typing import Annotated, Any

from typer import Option

from graphtraj.cli.options import assignments, with_options

_option = partial(Option, rich_help_panel="What the files do not say")


def _hints(
    unit: Annotated[str | None, _option(help="mm/h, dBZ, or an accumulation: mm/5min.")] = None,
    step_minutes: Annotated[float | None, _option(help="From one frame to the next.")] = None,
    pixel_km: Annotated[float | None, _option(help="The side of a pixel.")] = None,
    start: Annotated[str | None, _option(help="The first frame's time, by default UTC.")] = None,
    time_format: Annotated[
        str | None, _option(help="Of the time in the paths: %y%m%d%H%M.")
    ] = None,
    gain: Annotated[
        float | None, _option(help="For unscaled files: value = gain * stored + offset.")
    ] = None,
    offset: Annotated[float, _option(help="See --gain.")] = 0.0,
    nodata: Annotated[float | None, _option(help="The value that means no coverage.")] = None,
    zr: Annotated[
        tuple[float, float] | None,
        _option(metavar="A B", help="Z = A R^B. By default the file's, or 200 1.6."),
    ] = None,
    variable: Annotated[str | None, _option(help="The field that holds the rain.")] = None,
    importer: Annotated[str | None, _option(help="One of pysteps', such as dwd_radolan.")] = None,
    importer_option: Annotated[
        list[str] | None, _option(metavar="NAME=VALUE", help="An argument of that importer.")
    ] = None,
) -> Any:
    from graphtraj.nowcasting.units import Hints

    return Hints(
        unit,
        gain,
        offset,
        nodata,
        zr,
        step_minutes,
        pixel_km,
        start,
        time_format,
        variable,
        importer,
        assignments(importer_option, "--importer-option"),
    )


with_hints = with_options(_hints)
