"""Reports in goAML, the XML that most financial intelligence units take."""
