name: Save
trigger: {type: schedule, every: 2s}
steps:
  - {action: save_emails, with: {mailbox: ops, max_emails: 100}}
  - {action: log, with: {message: "{{Subject}}"}}
---
name: Save too
trigger: {type: schedule, every: 10s}
steps:
  - {action: save_emails, with: {mailbox: ops, max_emails: 100}}
  - {action: log, with: {message: "{{Subject}}"}}
---
name: On mail
trigger: {type: email_received, mailbox: workspace, every: 10s}
steps:
  - {action: log, with: {message: "{{subject}}"}}
---
name: On file
trigger: {type: file_received, extension: csv}
steps:
  - action: read_table
  - {action: save_rows, with: {data_object: Units, mode: append}}
  - {action: write_file, with: {name: "{{file}}.json"}}
