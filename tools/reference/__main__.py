from tools.reference import generated

for file, text in generated().items():
    file.parent.mkdir(exist_ok=True)
    file.write_text(text, encoding="utf-8")
