from ._frameworks.runs import using as using
