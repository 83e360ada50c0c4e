name: Save the morning's mail
trigger: {type: schedule, every: 5s}
steps:
  - action: save_emails
    with: {mailbox: workspace, labels: [Fund operations]}
