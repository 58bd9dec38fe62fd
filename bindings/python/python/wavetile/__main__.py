"""The `wavetile` command."""

import signal
import sys

from wavetile._native import run_command


def main() -> int:
    # Python would act on Ctrl-C only after the command had finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(["wavetile", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
