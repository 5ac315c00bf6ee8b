"""What every layer speaks of: the verdict, its findings, the policy and the errors, and how they are put in words."""
