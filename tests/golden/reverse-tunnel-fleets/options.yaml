reverseTunnel: true
versionsOnly: true
