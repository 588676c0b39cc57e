# Criteria for each reply in a conversation. docs/judging.md describes the format.
compare: >-
  Which answer is the better next turn of its own conversation? Weigh whether it answers the user's message, keeps to
  what was said before, and is natural and well formed in the requested language.
criteria:
  fluency: single.fluency
  grammar: single.grammar
  relevance:
    question: Does it answer the user's latest message?
    levels:
      1: Unrelated or empty
      2: On the topic, but misses the request
      3: Answers part of it
      4: Answers it, with some drift
      5: Answers it fully and directly
  conversational:
    question: Do tone, register and length suit the conversation?
    levels:
      1: Not a conversation; it loops, rambles or speaks for the user
      2: Stilted, or in the wrong register
      3: Acceptable but mechanical
      4: Suitable, with a small lapse
      5: What a good conversation partner would say
  memory:
    question: Does it keep to what was said earlier, corrections included?
    from_turn: 2
    levels:
      1: Contradicts or invents what was said
      2: Forgets something that the answer needs
      3: Remembers in part
      4: Consistent, but misses a detail
      5: Consistent, and recalls all that is needed
