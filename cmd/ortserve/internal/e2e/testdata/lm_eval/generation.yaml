task: generation
dataset_path: json
dataset_kwargs: {data_files: {test: questions.jsonl}}
test_split: test
output_type: generate_until
doc_to_text: start
doc_to_target: "{{ endings[right] }}"
generation_kwargs: {until: [".", ",", "\n"], do_sample: false, max_gen_toks: 16}
filter_list:
  - name: stripped
    filter: [{function: remove_whitespace}, {function: take_first}]
metric_list: [{metric: exact_match, aggregation: mean, higher_is_better: true}]
