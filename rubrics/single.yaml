# Criteria for one reply to one prompt. docs/judging.md describes the format.
compare: >-
  Which answer serves the user better? Weigh whether it does what was asked, whether it is correct, and whether it is
  natural and well formed in the requested language.
criteria:
  fluency:
    question: Does it read as a native speaker's writing?
    needs_language: true
    levels:
      1: Not usable as text in the requested language
      2: Hard to follow, with many invented words or word-for-word translations
      3: Understandable, but often unnatural
      4: Natural, with an odd phrase or two
      5: Idiomatic throughout
  grammar:
    question: Are grammar and spelling correct?
    needs_language: true
    levels:
      1: Broken throughout
      2: Errors in most sentences
      3: Several errors, but the meaning survives
      4: One or two small slips
      5: No errors
  task:
    question: Does it do what was asked, correctly?
    levels:
      1: Off topic, wrong or empty
      2: Touches the request, but is mostly wrong or useless
      3: Does part of it, or has a serious mistake
      4: Does it, with a small gap or mistake
      5: Does all of it correctly
