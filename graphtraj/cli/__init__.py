"""The `graphtraj` command. Its modules import torch only once a command runs."""

from graphtraj.cli.app import main

__all__ = ["main"]
