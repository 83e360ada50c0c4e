name: Save the morning's mail
trigger: {type: schedule, every: 5s}
steps:
  - action: save_emails
    with: {mailbox: workspace, labels: [Fund operations]}
---
name: Load NAV
trigger: {type: file_received, name: "nav-*.csv", from: fabrikam.example}
steps:
  - action: read_table
  - action: save_rows
    with: {data_object: NAV, mode: replace, scope: [Fund, Date]}
