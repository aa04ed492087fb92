include: perplexity.yaml
task: long_perplexity
# Each passage is then longer than a window of 1,024 tokens.
doc_to_target: "{{ text * 40 }}"
