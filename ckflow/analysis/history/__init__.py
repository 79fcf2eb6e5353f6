"""Points over commits: their series, the steps in them, and bisection."""
