"""Show or clear the boxes and features that detect, embed and run have cached.

The cache holds at most SGCCCA_CACHE_GB gigabytes (10), and drops what has not been used for
SGCCCA_CACHE_DAYS days (30). This command applies both limits.
"""

from argparse import ArgumentParser, Namespace

from sgccca.cli.output import Outcome
from sgccca.report.text import plain_table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="delete all boxes and features")


def run(arguments: Namespace) -> Outcome:
    from sgccca.utils import cache
    from sgccca.utils.files import cache_folder

    gigabytes, days = cache.limits()
    if arguments.clear:
        cache.clear()
    cache.prune()
    sizes = {kind: [file.st_size for file in cache.stored(kind).values()] for kind in cache.KINDS}
    held = {kind: {"files": len(own), "bytes": sum(own)} for kind, own in sizes.items()}
    rows = [[kind, f"{len(own):,}", f"{sum(own) / 1e6:,.1f}"] for kind, own in sizes.items()]
    return Outcome(
        {"folder": str(cache_folder()), **held, "most_gigabytes": gigabytes, "most_days": days},
        f"{plain_table(['Kind', 'Files', 'MB'], rows)}\n\n{cache_folder()} keeps at most "
        f"{gigabytes:g} GB, and nothing that has not been used for {days:g} days.",
    )
