operatorNamespaces: [platform]
