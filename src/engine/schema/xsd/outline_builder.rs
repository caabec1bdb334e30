//! Builds the [`Outline`] of a compiled XML Schema.
//!
//! Each complex type that can be reached from a global element becomes a shape, with a field for each attribute and
//! child element, and one for its text. A record can be any global element that has children, so the record's own shape
//! is the union of theirs.

use hashbrown::{HashMap, HashSet};
use xsd_schema::compiler::{ContentModelMatcher, MaxOccurs, NfaTable, NfaTerm, compile_content_model_matcher};
use xsd_schema::parser::frames::{AttributeUseKind, AttributeUseResult, ComplexContentResult, SimpleTypeVariety};
use xsd_schema::{
    AttributeGroupKey, ComplexTypeKey, ElementKey, NameId, SchemaSet, TypeKey, XmlTypeCode,
    arenas::ResolvedAttributeUse,
};

use super::layout::{DerivedType, ElementOrder, Layout};
use crate::engine::formats::records::TEXT;
use crate::engine::scalar::Type;
use crate::engine::schema::outline::{Field, FieldContent, Openness, Outline, Shape};
use crate::model::{Error, Result};

/// A global element that a record can be.
pub struct Root {
    namespace: String,
    name: String,
    pub shape: usize,
    /// Whether another element can contain it. A record that is not XML is not validated as such an element, unless all
    /// roots are nested.
    pub is_nested: bool,
}

impl Root {
    /// Its namespace and its local name.
    pub fn name(&self) -> (&str, &str) {
        (&self.namespace, &self.name)
    }
}

/// The layouts by the indexes of their shapes.
pub type Layouts = HashMap<usize, Layout>;

/// All that the gateway uses of a compiled schema, apart from validation.
pub struct Structure {
    pub outline: Outline,
    pub roots: Vec<Root>,
    pub layouts: Layouts,
}

/// Builds the outline, the roots and the layouts of a compiled schema. `own_namespaces` are those of the vocabulary's own
/// files. A global element in one of them may be a record too, but counts as nested unless it is in the main file's.
pub fn structure(set: &SchemaSet, own_namespaces: &HashSet<&str>) -> Result<Structure> {
    let mut builder = OutlineBuilder {
        set,
        shapes: vec![Shape::default()],
        shape_indexes: HashMap::new(),
        pending: Vec::new(),
        nested: HashSet::new(),
        layouts: Layouts::new(),
        substitutes: HashMap::new(),
        descendants: HashMap::new(),
    };
    builder.index_relatives();
    let main_namespace = set.documents.first().map(|document| document.target_namespace);
    let mut globals = Vec::<ElementKey>::new();
    for (namespace, table) in &set.namespaces {
        if Some(*namespace) == main_namespace {
            globals.extend(table.elements.values());
        } else if own_namespaces.contains(builder.name(*namespace).as_str()) {
            globals.extend(table.elements.values());
            builder.nested.extend(table.elements.values());
        }
    }
    globals.sort();
    let fields: Vec<_> = globals.iter().map(|key| builder.global(*key)).collect();
    while let Some((index, key)) = builder.pending.pop() {
        let (shape, layout) = builder.shape(key)?;
        builder.shapes[index] = shape;
        builder.layouts.insert(index, layout);
    }

    let OutlineBuilder { mut shapes, nested, layouts, .. } = builder;
    // With `xsi:type`, an element may have the fields of a derived type.
    let own_shapes = shapes.clone();
    for (index, layout) in &layouts {
        for (name, field) in layout.derived_types.iter().flat_map(|derived_type| &own_shapes[derived_type.shape].fields)
        {
            if !own_shapes[*index].fields.contains_key(name) {
                shapes[*index].declare(name, field.clone());
            }
        }
        shapes[*index].derived =
            layout.derived_types.iter().map(|derived_type| (derived_type.name.clone(), derived_type.shape)).collect();
    }
    let shape_of = |field: &Field| if let FieldContent::Object(index) = field.content { Some(index) } else { None };
    let has_fields = |index: &usize| {
        !shapes[*index].fields.contains_key(TEXT)
            || shapes[*index].fields.iter().any(|(name, field)| name != TEXT && !field.is_attribute)
    };
    let roots = globals.iter().zip(&fields).filter_map(|(key, (name, field))| {
        let shape = shape_of(field).filter(has_fields)?;
        Some(Root { namespace: field.namespace.clone(), name: name.clone(), shape, is_nested: nested.contains(key) })
    });
    let roots: Vec<_> = roots.collect();
    shapes[0] = record_shape(&shapes, &roots, fields);
    Ok(Structure { outline: Outline { shapes }, roots, layouts })
}

/// The union of the roots' shapes. Without roots, the global elements themselves are the record's fields.
fn record_shape(shapes: &[Shape], roots: &[Root], fields: Vec<(String, Field)>) -> Shape {
    let mut record = Shape::default();
    if roots.is_empty() {
        fields.into_iter().for_each(|(name, field)| record.declare(&name, field));
    }
    let has_top_level = roots.iter().any(|root| !root.is_nested);
    for root in roots {
        let shape = &shapes[root.shape];
        record.openness = record.openness.max(shape.openness);
        // If a nested and a top-level root have a field of the same name, the top-level root's field is used for both.
        // Their types are compared below.
        let is_in_top_level =
            |name: &str| roots.iter().any(|root| !root.is_nested && shapes[root.shape].fields.contains_key(name));
        for (name, field) in
            shape.fields.iter().filter(|(name, _)| !(root.is_nested && has_top_level && is_in_top_level(name)))
        {
            record.declare(name, field.clone());
        }
    }
    for (name, nested_field) in roots.iter().filter(|root| root.is_nested).flat_map(|root| &shapes[root.shape].fields) {
        if let (FieldContent::Value(own), Some(field)) = (nested_field.content, record.fields.get_mut(name))
            && matches!(field.content, FieldContent::Value(other) if Type::of_xsd(other) != Type::of_xsd(own))
        {
            field.content = FieldContent::Any;
        }
    }
    let top_level = roots.iter().filter(|root| !root.is_nested);
    record.roots = top_level.chain(roots.iter().filter(|root| root.is_nested)).map(|root| root.shape).collect();
    record
}

struct OutlineBuilder<'a> {
    set: &'a SchemaSet,
    shapes: Vec<Shape>,
    shape_indexes: HashMap<ComplexTypeKey, usize>,
    /// The shapes whose fields are still to be found, by index.
    pending: Vec<(usize, ComplexTypeKey)>,
    /// The elements that occur in some content model.
    nested: HashSet<ElementKey>,
    layouts: Layouts,
    /// The direct members of each substitution group, by its head.
    substitutes: HashMap<ElementKey, Vec<ElementKey>>,
    /// The types that `xsi:type` may name in place of each type.
    descendants: HashMap<ComplexTypeKey, Vec<ComplexTypeKey>>,
}

impl<'a> OutlineBuilder<'a> {
    fn index_relatives(&mut self) {
        let arenas = &self.set.arenas;
        for (key, element) in &arenas.elements {
            for head in &element.resolved_substitution_groups {
                self.substitutes.entry(*head).or_default().push(key);
            }
        }
        for (key, _) in arenas.complex_types.iter().filter(|(_, it)| it.name.is_some() && !it.is_abstract) {
            for base in self.ancestry(key).skip(1) {
                self.descendants.entry(base).or_default().push(key);
            }
        }
    }

    fn name(&self, name: Option<NameId>) -> String {
        name.map(|name| self.set.name_table.resolve(name)).unwrap_or_default()
    }

    fn global(&mut self, key: ElementKey) -> (String, Field) {
        let element = &self.set.arenas.elements[key];
        let content = self.content(element.resolved_type);
        let namespace = self.name(element.target_namespace);
        (self.name(element.name), Field { content, namespace, is_nullable: element.nillable, ..Field::default() })
    }

    /// What an element of a type holds. A complex type that is new gets a shape, whose fields are found later.
    fn content(&mut self, key: Option<TypeKey>) -> FieldContent {
        match key {
            Some(TypeKey::Simple(_)) => self.datatype(key),
            Some(key @ TypeKey::Complex(complex)) if !self.set.is_any_type(key) => {
                FieldContent::Object(*self.shape_indexes.entry(complex).or_insert_with(|| {
                    self.shapes.push(Shape::default());
                    self.pending.push((self.shapes.len() - 1, complex));
                    self.shapes.len() - 1
                }))
            }
            _ => FieldContent::Any,
        }
    }

    /// The built-in datatype that a type's text is derived from.
    fn datatype(&self, mut key: Option<TypeKey>) -> FieldContent {
        loop {
            key = match key {
                None => return FieldContent::Any,
                Some(key) if self.set.is_any_type(key) => return FieldContent::Any,
                Some(TypeKey::Complex(complex)) => {
                    let complex = &self.set.arenas.complex_types[complex];
                    complex.resolved_simple_content_type.or(complex.resolved_base_type)
                }
                Some(TypeKey::Simple(simple)) => {
                    let code = self.set.get_type_code(simple);
                    let simple = &self.set.arenas.simple_types[simple];
                    match (code, simple.variety) {
                        (Some(XmlTypeCode::String | XmlTypeCode::NormalizedString), _) => {
                            return FieldContent::Value("string");
                        }
                        (Some(code), _) if code.is_string_derived() || code.is_list() => {
                            return FieldContent::Value("token");
                        }
                        (Some(code), _) => {
                            return code
                                .local_name()
                                .filter(|name| !name.ends_with("Type"))
                                .map_or(FieldContent::Any, FieldContent::Value);
                        }
                        (None, SimpleTypeVariety::List) => return FieldContent::Value("token"),
                        (None, SimpleTypeVariety::Union) => {
                            let is_number = |member: &TypeKey| matches!(self.datatype(Some(*member)), FieldContent::Value(name) if Type::of_xsd(name) == Type::Number);
                            let members = &simple.resolved_member_types;
                            return if !members.is_empty() && members.iter().all(is_number) {
                                FieldContent::Number
                            } else {
                                FieldContent::Any
                            };
                        }
                        (None, SimpleTypeVariety::Atomic) => simple.resolved_base_type,
                    }
                }
            };
        }
    }

    fn shape(&mut self, key: ComplexTypeKey) -> Result<(Shape, Layout)> {
        let set = self.set;
        let mut shape = Shape::default();
        let complex = &set.arenas.complex_types[key];
        self.attributes(key, &mut shape);
        if complex.mixed || matches!(complex.content, ComplexContentResult::Simple(_)) {
            let content =
                if complex.mixed { FieldContent::Value("string") } else { self.datatype(Some(TypeKey::Complex(key))) };
            shape.declare(TEXT, Field { content, ..Field::default() });
        }
        let model = compile_content_model_matcher(set, complex)
            .map_err(|error| Error::invalid(format!("not a usable XSD: {error}")))?;
        let terms: Vec<_> = match &model {
            ContentModelMatcher::Nfa(nfa) => terms(nfa),
            ContentModelMatcher::WithOpenContent { nfa, .. } => terms(nfa),
            ContentModelMatcher::AllGroup(all) => all
                .particles
                .iter()
                .map(|particle| (&particle.term, !matches!(particle.max_occurs, MaxOccurs::Bounded(0 | 1))))
                .collect(),
        };
        let is_open = match &model {
            ContentModelMatcher::Nfa(_) => false,
            ContentModelMatcher::WithOpenContent { .. } => true,
            ContentModelMatcher::AllGroup(all) => all.open_content.is_some(),
        };
        if is_open {
            shape.openness = Openness::ExplicitlyOpen;
        }
        terms.into_iter().for_each(|(term, repeats)| self.element(term, repeats, &mut shape));
        let order = match &model {
            ContentModelMatcher::Nfa(automaton) => ElementOrder::of(automaton, &shape, |name| self.name(Some(name))),
            _ => None,
        };
        let layout = Layout {
            name: self.name(complex.name),
            own_fields: shape.fields.len(),
            order,
            derived_types: self.derived_types(key),
        };
        Ok((shape, layout))
    }

    /// The type and those that it is derived from.
    fn ancestry(&self, key: ComplexTypeKey) -> impl Iterator<Item = ComplexTypeKey> + use<'a> {
        let set = self.set;
        std::iter::successors(Some(key), move |key| match set.arenas.complex_types[*key].resolved_base_type {
            Some(base @ TypeKey::Complex(key)) if !set.is_any_type(base) => Some(key),
            _ => None,
        })
    }

    fn derived_types(&mut self, base: ComplexTypeKey) -> Vec<DerivedType> {
        let derived = self.descendants.get(&base).cloned().unwrap_or_default();
        let derived_type = |key| {
            let complex = &self.set.arenas.complex_types[key];
            let FieldContent::Object(shape) = self.content(Some(TypeKey::Complex(key))) else { return None };
            Some(DerivedType { namespace: self.name(complex.target_namespace), name: self.name(complex.name), shape })
        };
        derived.into_iter().filter_map(derived_type).collect()
    }

    /// Declares the field of one term of a content model, and those of the elements that may substitute for it.
    fn element(&mut self, term: &NfaTerm, repeats: bool, shape: &mut Shape) {
        let NfaTerm::Element { name, namespace, element_key, resolved_type } = term else {
            return shape.openness = Openness::ExplicitlyOpen;
        };
        let elements = &self.set.arenas.elements;
        let declaration = element_key.map(|key| &elements[key]);
        let field = Field {
            content: self.content(resolved_type.or(declaration.and_then(|element| element.resolved_type))),
            repeats,
            is_nullable: declaration.is_some_and(|element| element.nillable),
            namespace: self.name(*namespace),
            ..Field::default()
        };
        shape.declare(&self.name(Some(*name)), field);
        let mut heads = Vec::from_iter(*element_key);
        while let Some(head) = heads.pop() {
            self.nested.insert(head);
            for key in self.substitutes.get(&head).cloned().unwrap_or_default() {
                let (name, field) = self.global(key);
                shape.declare(&name, Field { repeats, ..field });
                heads.push(key);
            }
        }
    }

    /// Declares the attributes of a type, of its attribute groups, and of the types that it is derived from.
    fn attributes(&self, key: ComplexTypeKey, shape: &mut Shape) {
        let arenas = &self.set.arenas;
        let mut groups = Vec::<AttributeGroupKey>::new();
        let mut seen = HashSet::new();
        for complex in self.ancestry(key).map(|key| &arenas.complex_types[key]) {
            self.declare_attributes(
                &complex.attributes,
                &complex.resolved_attributes,
                complex.attribute_wildcard.is_some(),
                shape,
            );
            groups.extend(&complex.resolved_attribute_groups);
        }
        while let Some(key) = groups.pop() {
            let group = &arenas.attribute_groups[key];
            self.declare_attributes(
                &group.attributes,
                &group.resolved_attributes,
                group.attribute_wildcard.is_some(),
                shape,
            );
            groups.extend(
                group.resolved_attribute_groups.iter().chain(&group.resolved_ref).filter(|key| seen.insert(**key)),
            );
        }
    }

    fn declare_attributes(
        &self,
        uses: &[AttributeUseResult],
        resolved: &[ResolvedAttributeUse],
        has_wildcard: bool,
        shape: &mut Shape,
    ) {
        if has_wildcard {
            shape.openness = Openness::ExplicitlyOpen;
        }
        for (used, resolved) in
            uses.iter().zip(resolved).filter(|(used, _)| used.use_kind != AttributeUseKind::Prohibited)
        {
            let local = &used.attribute;
            let global = resolved.resolved_ref.map(|key| &self.set.arenas.attributes[key]);
            let name = global.map_or(local.name, |global| global.name);
            let namespace = match global {
                Some(global) => global.target_namespace,
                None => self.set.effective_local_attribute_namespace(
                    local.target_namespace,
                    local.form.as_deref(),
                    local.source.as_ref(),
                    None,
                ),
            };
            let field = Field {
                content: self.datatype(global.map_or(resolved.resolved_type, |global| global.resolved_type)),
                is_attribute: true,
                namespace: self.name(namespace),
                ..Field::default()
            };
            shape.fields.entry(self.name(name)).or_insert(field);
        }
    }
}

/// The automaton's terms in the order of their declaration, each with whether its name can come again after it.
fn terms(automaton: &NfaTable) -> Vec<(&NfaTerm, bool)> {
    let name = |term: &NfaTerm| if let NfaTerm::Element { name, .. } = term { Some(*name) } else { None };
    let comes_again = |start: usize, term: &NfaTerm| {
        let mut pending = vec![start];
        let mut seen = HashSet::new();
        while let Some(state) = pending.pop() {
            for next in automaton.states[state].transitions.iter().map(|transition| transition.target as usize) {
                if automaton.states[next].term.as_ref().is_some_and(|other| name(other) == name(term)) {
                    return true;
                }
                pending.extend(seen.insert(next).then_some(next));
            }
        }
        false
    };
    let states = automaton.states.iter().enumerate();
    states.filter_map(|(index, state)| state.term.as_ref().map(|term| (term, comes_again(index, term)))).collect()
}
