include: perplexity.yaml
task: long_perplexity
# One passage is then longer than a window of 1,024 tokens.
doc_to_target: "{{ text * 40 if 'mill' in text else text }}"
