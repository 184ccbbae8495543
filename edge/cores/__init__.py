"""The three methods, as classes in scikit-learn's manner. docs/methods.md gives their steps."""
