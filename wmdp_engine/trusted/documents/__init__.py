"""What a bundle holds: the problem, its data, the recipe, the policy and the certificate."""
