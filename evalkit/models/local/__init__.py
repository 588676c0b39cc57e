"""What both local engines share: templates, sampling, stop rules, byte decoding, prefix reuse and scoring."""
