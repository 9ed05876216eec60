"""`python -m otelreplay.proxy` prints the folder of the ES module, for `npm install` or an import by path."""

from pathlib import Path

if __name__ == "__main__":
    print(Path(__file__).with_name("js"))
