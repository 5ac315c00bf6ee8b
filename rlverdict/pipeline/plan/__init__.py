"""What to read: a request, resolved to a policy and to pinned files before any artifact is read."""
