"""Tables to arrays: reading, levels, design matrices and memberships."""
