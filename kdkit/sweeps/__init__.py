"""Many runs of one recipe, and one table that compares them."""
