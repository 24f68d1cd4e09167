from leastwise.cli import run

run()
