//! The function that a line of code is in.

use std::ops::Range;

/// The lines before and after a line stand in for its function if there is none, or the language is
/// not known.
const LINES_BEFORE: usize = 12;
const LINES_AFTER: usize = 5;

/// A function that is longer than this is a module, if the line is in a shorter one within it.
pub const LONG_FUNCTION: usize = 200;

/// The lines of each function in a file, counted from 1. A function that holds another comes before
/// it.
pub struct Functions(Vec<Range<usize>>);

impl Functions {
    pub fn of(path: &str, text: &str) -> Self {
        Self(parsed::functions(path, text).unwrap_or_default())
    }

    /// The outermost function around a line that is no module, so that a callback comes with the
    /// function that passes it.
    pub fn around(&self, line: usize) -> Option<Range<usize>> {
        let mut around = self.0.iter().filter(|lines| lines.contains(&line));
        around.clone().find(|lines| lines.len() <= LONG_FUNCTION).or(around.next_back()).cloned()
    }

    /// The function around a line if it has at most `most` lines, or else the lines nearby.
    pub fn context(&self, line: usize, most: usize) -> Range<usize> {
        let nearby = line.saturating_sub(LINES_BEFORE).max(1)..line + LINES_AFTER + 1;
        self.around(line).filter(|lines| lines.len() <= most).unwrap_or(nearby)
    }
}

#[cfg(not(feature = "syntax"))]
mod parsed {
    /// A build without parsers finds no functions. It refuses the work that would need them.
    pub fn functions(_: &str, _: &str) -> Option<Vec<std::ops::Range<usize>>> {
        None
    }
}

#[cfg(feature = "syntax")]
mod parsed {
    use std::ops::{ControlFlow, Range};

    use tree_sitter::{Language, ParseOptions, ParseState, Parser};

    const MAX_BYTES: usize = 2 << 20;
    /// The parser reports every hundred steps. A limit on those reports ends a hostile file alike
    /// on every machine.
    const MOST_REPORTS: usize = 50_000;

    #[rustfmt::skip]
    const FUNCTIONS: [&str; 18] = [
        "accessor_declaration", "anonymous_function", "arrow_function", "compact_constructor_declaration",
        "constructor_declaration", "do_block", "func_literal", "function_declaration", "function_definition",
        "function_expression", "function_item", "generator_function", "generator_function_declaration",
        "local_function_statement", "method", "method_declaration", "method_definition", "singleton_method",
    ];
    /// The nodes that stand before a function and belong to it. A route or a guard is often such a
    /// node.
    const DECORATORS: [&str; 2] = ["decorator", "attribute_item"];

    fn language(path: &str) -> Option<Language> {
        let grammar = match path.rsplit_once('.')?.1.to_lowercase().as_str() {
            "c" | "cc" | "cpp" | "cxx" | "h" | "hpp" => tree_sitter_cpp::LANGUAGE,
            "cs" => tree_sitter_c_sharp::LANGUAGE,
            "go" => tree_sitter_go::LANGUAGE,
            "java" => tree_sitter_java::LANGUAGE,
            "js" | "cjs" | "jsx" | "mjs" => tree_sitter_javascript::LANGUAGE,
            "php" | "phtml" => tree_sitter_php::LANGUAGE_PHP,
            "py" => tree_sitter_python::LANGUAGE,
            "rb" => tree_sitter_ruby::LANGUAGE,
            "rs" => tree_sitter_rust::LANGUAGE,
            "ts" | "cts" | "mts" => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            "tsx" => tree_sitter_typescript::LANGUAGE_TSX,
            _ => return None,
        };
        Some(grammar.into())
    }

    pub fn functions(path: &str, text: &str) -> Option<Vec<Range<usize>>> {
        if text.len() > MAX_BYTES {
            return None;
        }
        let mut parser = Parser::new();
        parser.set_language(&language(path)?).ok()?;
        let mut reports = 0;
        let mut count = |_: &ParseState| {
            reports += 1;
            if reports > MOST_REPORTS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let read = &mut |at, _| text.as_bytes().get(at..).unwrap_or_default();
        let options = ParseOptions::new().progress_callback(&mut count);
        let tree = parser.parse_with_options(read, None, Some(options))?;

        let mut cursor = tree.walk();
        let mut found = Vec::new();
        // For each depth, where the decorators just before the present node began.
        let mut decorated: Vec<Option<usize>> = vec![None];
        loop {
            let node = cursor.node();
            let before = decorated.last_mut()?;
            let first = before.take().unwrap_or(node.start_position().row);
            if DECORATORS.contains(&node.kind()) {
                *before = Some(first);
            } else if node.is_named() && FUNCTIONS.contains(&node.kind()) {
                found.push(first + 1..node.end_position().row + 2);
            }
            if cursor.goto_first_child() {
                decorated.push(None);
                continue;
            }
            while !cursor.goto_next_sibling() {
                decorated.pop();
                if !cursor.goto_parent() {
                    return Some(found);
                }
            }
        }
    }

    #[cfg(test)]
    #[test]
    fn each_language_gives_the_function_around_a_line() {
        let cases = [
            ("a.js", "x;\napp.get('/', (q) => {\n  q.map((n) => n);\n});\ny;\n"),
            ("a.ts", "class A {\n  @Get()\n  f(q: string) { <T>q;\n  }\n}\n"),
            ("a.tsx", "x;\nfunction F() {\n  return <a/>;\n}\ny;\n"),
            ("a.py", "x\n@route\ndef f():\n    pass\ny\n"),
            ("A.java", "class A {\n  @Get\n  void f() {\n  }\n}\n"),
            ("a.go", "package a\nfunc f() {\n  g()\n}\nvar y int\n"),
            ("a.php", "<?php\nfunction f() {\n  g();\n}\ng();\n"),
            ("a.rb", "class A\n  def f\n    g\n  end\nend\n"),
            ("a.c", "int x;\nint f(void) {\n  return 1;\n}\nint y;\n"),
            ("a.cs", "class A {\n  [Get]\n  void F() {\n  }\n}\n"),
            ("a.rs", "use a;\n#[get]\nfn f() {\n}\nuse b;\n"),
        ];
        for (path, text) in cases {
            let functions = super::Functions::of(path, text);
            assert_eq!([3, 5].map(|line| functions.around(line)), [Some(2..5), None], "{path}");
        }
        assert_eq!(super::Functions::of("a.js", &"([{".repeat(20_000)).context(1, 9), 1..7);
    }
}
