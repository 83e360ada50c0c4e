"""What each workflow has done with each email and file. See `workflows.models.Handling`."""
