reverseTunnel: true
