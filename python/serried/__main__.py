"""`python -m serried`: what serried finds on this machine."""

from serried._core import describe_system

print(describe_system(), end="")
