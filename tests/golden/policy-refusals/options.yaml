versionsOnly: true
