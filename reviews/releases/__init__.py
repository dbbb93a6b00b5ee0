"""The record of each branch, its exceptions, and what it says of a release."""
