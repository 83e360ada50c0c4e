"""Raw MIME by HTTP into the workspace's Mailbox, for hosts that block port 25."""
